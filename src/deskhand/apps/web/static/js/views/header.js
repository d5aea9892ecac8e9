import { el, fill } from "../dom.js";
import { downloadButton } from "../downloads.js";
import { icon, iconButton } from "../icons.js";
import { t } from "../language.js";
import { openDialog } from "./dialogs.js";
import { sources } from "./sources.js";

export class Header {
  #title = el("h1");
  #report = el("span");
  #reported = null;

  constructor(info, openMenu) {
    const menu = iconButton("menu", () => t.conversations, openMenu);
    menu.classList.add("menu");
    const onclick = () => openDialog(() => t.yourData, sources(info));
    const attributes = { onclick, "aria-label": () => t.data };
    const data = el(
      "button.quiet",
      attributes,
      icon("source"),
      label(() => t.data),
    );
    const actions = [info.sources.length > 0 && data, this.#report];
    this.element = el("header.top", {}, menu, this.#title, actions);
  }

  show(conversation) {
    fill(this.#title, conversation.title || (() => t.newConversation));
    const path = conversation.hasTurns ? conversation.path("report") : null;
    if (path === this.#reported) return;
    this.#reported = path;
    const name = `deskhand-${conversation.id}.html`;
    const report = { path, query: { format: "html" }, name, label: () => t.downloadReport };
    fill(
      this.#report,
      path &&
        downloadButton(
          report,
          label(() => t.report),
        ),
    );
  }
}

function label(words) {
  return el("span.wide-only", {}, words);
}
