import { el } from "../dom.js";
import { icon } from "../icons.js";

/** A line set apart from the conversation. `tone` is plain, doubt or bad. */
export function note(words, { tone = "plain", action = null } = {}) {
  const role = tone === "bad" && "alert";
  return el("div.note", { "data-tone": tone, role }, icon("alert"), el("p", {}, words), action);
}
