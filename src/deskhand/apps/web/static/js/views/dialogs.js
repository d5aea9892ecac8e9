import { el } from "../dom.js";
import { iconButton } from "../icons.js";
import { t } from "../language.js";

/** Shows a dialog, and resolves to the value that it was closed with. */
export function openDialog(title, content) {
  const close = iconButton(
    "close",
    () => t.close,
    () => dialog.close(),
  );
  const top = el("header", {}, el("h2", {}, title), close);
  const dialog = el("dialog", { "aria-label": title }, el("div", {}, top, content));
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue);
    });
  });
}

export async function confirmDeletion(title) {
  const choose = (value) => (event) => event.target.closest("dialog").close(value);
  const buttons = [
    el("button", { autofocus: true, onclick: choose("") }, () => t.cancel),
    el("button.danger", { onclick: choose("delete") }, () => t.delete),
  ];
  const content = [
    el("p.subject", {}, title),
    el("p.faint", {}, () => t.deleteHelp),
    el("div.choices", {}, buttons),
  ];
  return (await openDialog(() => t.deleteTitle, content)) === "delete";
}
