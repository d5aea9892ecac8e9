import { el } from "../dom.js";
import { icon } from "../icons.js";
import { t } from "../language.js";
import { toast } from "./toasts.js";

/** Takes files dropped anywhere in the window. With uploads off, `upload` is null. */
export function dropZone(upload) {
  const sign = el(
    "div",
    {},
    icon("file"),
    el("b", {}, () => t.drop),
    el("p", {}, () => t.onlyHere),
  );
  const zone = el("div.dropzone", { hidden: true, ondragleave: () => (zone.hidden = true) }, sign);

  function onFiles(type, handle) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault(); // or the browser would leave the page for the file
      handle([...event.dataTransfer.files]);
    });
  }

  onFiles("dragover", () => (zone.hidden = !upload));
  onFiles("drop", (files) => {
    zone.hidden = true;
    if (upload) upload(files);
    else toast(() => t.uploadsOff);
  });
  return zone;
}
