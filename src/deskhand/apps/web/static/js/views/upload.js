// An uploaded file, and how it was read.

import { explain } from "../api.js";
import { el, fill } from "../dom.js";
import { size } from "../format.js";
import { icon, iconButton, spinner } from "../icons.js";
import { t, wordFor } from "../language.js";
import { Grid } from "./grid.js";
import { note } from "./notes.js";
import { announce } from "./toasts.js";
import { suggestions } from "./welcome.js";

export class UploadView {
  #name;
  #actions;
  #upload;

  constructor(name, actions) {
    this.#name = name;
    this.#actions = actions;
    this.element = el("section.upload");
    this.#draw({ mark: spinner(), facts: () => t.reading });
  }

  update(upload) {
    const isSame = JSON.stringify(upload) === JSON.stringify(this.#upload);
    if (!isSame) this.show(upload, !this.element.querySelector("[open]"));
  }

  show(upload, isFolded) {
    const { name, bytes, encoding, separator, tables } = upload;
    this.#name = name;
    this.#upload = upload;
    const parted = () => separator && t.separatedBy(wordFor(t.separators, separator) ?? separator);
    const facts = () => [size(bytes), encoding, parted(), t.onlyHere].filter(Boolean).join(" · ");
    this.#draw({
      mark: icon("file"),
      facts,
      button: iconButton(
        "trash",
        () => t.removeNamed(name),
        () => this.#actions.remove(name),
      ),
      body: tables.map((table, index) => tableView(table, !isFolded && index === 0)),
    });
    this.element.append(suggestions(upload.suggestions, this.#actions.ask));
    if (!isFolded) announce(t.wasRead(name));
  }

  fail(error) {
    this.#draw({
      mark: icon("file"),
      facts: () => t.notRead,
      button: iconButton(
        "close",
        () => t.close,
        () => this.element.remove(),
      ),
      body: note(() => explain(error), { tone: "bad" }),
    });
  }

  #draw({ mark, facts, button, body }) {
    const words = el("div", {}, el("h2", {}, this.#name), el("p.faint", {}, facts));
    const top = el("header", {}, el("span.tile", {}, mark), words, button);
    fill(this.element, el("div.card", {}, top, body));
  }
}

function tableView({ name, columns, row_count, first_rows, caveats }, open) {
  const shape = el("span.gist", {}, () => `${t.rows(row_count)} · ${t.columns(columns.length)}`);
  const doubts = caveats.length > 0 && el("span.doubt", {}, () => t.notes(caveats.length));
  const types = columns.map(({ type }) => type.toLowerCase());
  const shown = first_rows.rows.length;
  return el(
    "details",
    { open },
    el("summary", {}, icon("table"), el("b", {}, name), shape, doubts, icon("chevron")),
    caveats.map((caveat) => note(caveat, { tone: "doubt" })),
    new Grid(first_rows, types).element,
    shown < row_count && el("footer", {}, () => t.firstRows(shown)),
  );
}
