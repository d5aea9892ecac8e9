import { el, fill } from "../dom.js";
import { icon } from "../icons.js";
import { t } from "../language.js";
import { note } from "./notes.js";

const FIRST_TABLES = 8;

export function sources(info) {
  return el(
    "div.sources",
    {},
    info.sources.map(source),
    info.caveats.map((text) => note(text)),
  );
}

function source({ name, engine, tables }) {
  const facts = el("span.faint", {}, engine, " · ", () => t.tables(tables.length));
  const list = el("div", {}, tables.slice(0, FIRST_TABLES).map(table));
  const more = el("button.quiet.more", { onclick: showAll }, () => t.showAll(tables.length));

  function showAll() {
    fill(list, [...list.children], tables.slice(FIRST_TABLES).map(table));
    list.children[FIRST_TABLES].firstChild.focus();
    more.remove();
  }

  const top = el("header", {}, icon("source"), el("b", {}, name), facts);
  return el("section.card.source", {}, top, list, tables.length > FIRST_TABLES && more);
}

function table({ name, columns }) {
  const names = el("span.gist", {}, columns.map((column) => column.name).join(", "));
  const summary = el("summary", {}, icon("table"), el("b", {}, name), names, icon("chevron"));
  const details = el("details", {}, summary);
  const item = (column) => el("li", {}, column.name, el("span", {}, column.type.toLowerCase()));
  const unfold = () => details.append(el("ul.columns", {}, columns.map(item)));
  details.addEventListener("toggle", unfold, { once: true });
  return details;
}
