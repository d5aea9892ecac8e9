// What stands in for the app when it can't start.

import { el } from "../dom.js";
import { logo } from "../icons.js";
import { t } from "../language.js";
import { forTab } from "../memory.js";
import { preferences } from "./preferences.js";

export function lockScreen() {
  const field = el("input", {
    type: "password",
    autocomplete: "off",
    autofocus: true,
    required: true,
    "aria-label": () => t.token,
    placeholder: () => t.token,
  });

  function onsubmit(event) {
    event.preventDefault();
    const pasted = field.value.trim();
    forTab.set("token", new URLSearchParams(pasted.split("#")[1]).get("token") ?? pasted);
    location.reload();
  }

  return screen(
    () => t.locked,
    el("p", {}, () => t.lockedHelp),
    el(
      "form",
      { onsubmit },
      field,
      el("button.primary", {}, () => t.unlock),
    ),
    forTab.get("token") && el("p.bad", { role: "alert" }, () => t.wrongToken),
  );
}

export function brokenScreen(cause) {
  const retry = el("button.primary", { onclick: () => location.reload() }, () => t.tryAgain);
  return screen(() => t.broken, el("p", { role: "alert" }, cause), retry);
}

function screen(title, ...content) {
  return el("main.screen", {}, logo(), el("h1", {}, title), content, preferences());
}
