import { request } from "./api.js";
import { el } from "./dom.js";
import { icon } from "./icons.js";
import { complain, toast } from "./views/toasts.js";

const KEPT_MILLISECONDS = 60_000;

/** A button that saves what is at `path` as a file called `name`. */
export function downloadButton({ path, query, name, label }, ...content) {
  const attributes = { type: "button", "aria-label": label, title: label, onclick };
  const button = el("button.quiet.download", attributes, icon("download"), content);

  async function onclick() {
    if (button.hasAttribute("aria-busy")) return;
    button.setAttribute("aria-busy", "true");
    await save(path, query, name).catch(complain);
    button.removeAttribute("aria-busy");
  }

  return button;
}

async function save(path, query, name) {
  const response = await request(path, { query });
  // A blob has the page's origin, so it gets a type that no browser runs.
  const blob = new Blob([await response.blob()], { type: "application/octet-stream" });
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MILLISECONDS);
  for (const note of JSON.parse(response.headers.get("Deskhand-Notes") ?? "[]")) toast(note);
}
