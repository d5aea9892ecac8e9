// Passing messages: shown in a corner, or only read out by a screen reader.

import { explain } from "../api.js";
import { el, fill } from "../dom.js";
import { icon, iconButton } from "../icons.js";
import { t } from "../language.js";

const SHOWN_MILLISECONDS = 15_000;
const MOST_AT_ONCE = 4;

export const toasts = el("div.toasts", { "aria-live": "polite" });
export const announcer = el("div.unseen", { "aria-live": "polite" });

export function toast(message, mark = null) {
  const close = iconButton(
    "close",
    () => t.close,
    () => element.remove(),
  );
  const element = el("div.toast", {}, mark, el("p", {}, message), close);
  [...toasts.children].find((other) => other.textContent === element.textContent)?.remove();
  if (toasts.childElementCount >= MOST_AT_ONCE) toasts.firstChild.remove();
  toasts.append(element);
  setTimeout(() => element.remove(), SHOWN_MILLISECONDS);
}

export function complain(error) {
  toast(() => explain(error), icon("alert"));
}

export function announce(message) {
  fill(announcer, message);
}
