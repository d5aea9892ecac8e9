// What a step wrote: pictures are shown, and anything can be downloaded.

import { explain, request } from "../api.js";
import { el, fill } from "../dom.js";
import { downloadButton } from "../downloads.js";
import { t } from "../language.js";
import { note } from "./notes.js";

// Not SVG: opened in a tab of its own, its scripts would have the page's origin.
const PICTURE = /^image\/(png|jpeg|gif|webp)$/;

export function fileView(stepId, { name, url, is_picture }, signal) {
  const path = url.replace(/^\//, "");
  const button = downloadButton({ path, name, label: () => t.downloadNamed(name) }, name);
  const frame = el("div.picture");
  if (is_picture) {
    picture(path, name, signal).then(
      (image) => fill(frame, image),
      (error) =>
        fill(
          frame,
          note(() => explain(error)),
        ),
    );
  }
  return el("figure.file", {}, frame, el("figcaption", {}, el("span.id", {}, stepId), button));
}

async function picture(path, name, signal) {
  const blob = await (await request(path, { signal })).blob();
  if (!PICTURE.test(blob.type)) return null;
  const src = URL.createObjectURL(blob);
  signal.addEventListener("abort", () => URL.revokeObjectURL(src));
  return el("img", { src, alt: name });
}
