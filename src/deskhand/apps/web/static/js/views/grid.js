// A table that sorts by any column.

import { el, fill } from "../dom.js";
import { icon } from "../icons.js";
import { t } from "../language.js";
import { ordered } from "../ordering.js";

const NEXT_ORDER = { none: "ascending", ascending: "descending", descending: "none" };

export class Grid {
  #data;
  #heads;
  /** In the result's own order, whatever order they are shown in. */
  #rows;
  #body = el("tbody");

  /** `types` go under the columns' names. */
  constructor(data, types = []) {
    this.#data = data;
    const kind = (tag, column) => (data.numeric[column] ? `${tag}.number` : tag);
    const cell = (text, column) => {
      if (text === null) return el(kind("td", column), {}, el("i.null", {}, "null"));
      return el(kind("td", column), {}, data.numeric[column] ? text : el("span", {}, text));
    };
    this.#heads = data.columns.map((name, column) => {
      const words = el("span", {}, name, types[column] && el("small", {}, types[column]));
      const button = el("button", { onclick: () => this.#sortBy(column) }, words, icon("send"));
      return el(kind("th", column), { scope: "col" }, button);
    });
    this.#rows = data.rows.map((row) => el("tr", {}, row.map(cell)));
    fill(this.#body, this.#rows);
    const table = el("table", {}, el("thead", {}, el("tr", {}, this.#heads)), this.#body);
    this.element = el("div.grid", { tabindex: 0 }, table);
  }

  cell(row, column) {
    return this.#rows[row]?.cells[column];
  }

  #sortBy(column) {
    const order = NEXT_ORDER[this.#heads[column].getAttribute("aria-sort") ?? "none"];
    for (const head of this.#heads) head.removeAttribute("aria-sort");
    if (order === "none") return fill(this.#body, this.#rows);
    this.#heads[column].setAttribute("aria-sort", order);
    const cells = this.#data.rows.map((row) => row[column]);
    const numeric = this.#data.numeric[column];
    const indexes = ordered(cells, {
      numeric,
      descending: order === "descending",
      locale: t.locale,
    });
    fill(
      this.#body,
      indexes.map((index) => this.#rows[index]),
    );
  }
}
