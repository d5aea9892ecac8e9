// Past conversations: listed, searched, opened and deleted.

import { get, pathOf, remove } from "../api.js";
import { el, fill } from "../dom.js";
import { period } from "../format.js";
import { icon, iconButton, logo, spinner } from "../icons.js";
import { t } from "../language.js";
import { confirmDeletion } from "./dialogs.js";
import { preferences } from "./preferences.js";
import { complain } from "./toasts.js";

const PAGE = 50;
const TYPING_MILLISECONDS = 200;
const WATCH_MILLISECONDS = 4000;

export class Sidebar {
  #actions;
  #list = el("div.history");
  #search;
  #pages = 1;
  #selected = null;
  #shown = "";
  #timer;
  #loading;

  constructor(info, actions) {
    this.#actions = actions;
    this.#search = el("input", {
      type: "search",
      maxlength: 200,
      "aria-label": () => t.search,
      placeholder: () => t.search,
      oninput: () => {
        this.#pages = 1;
        this.#refreshIn(TYPING_MILLISECONDS);
      },
    });
    this.element = el(
      "nav.sidebar",
      { "aria-label": () => t.conversations },
      el("div.brand", {}, logo(), "Deskhand"),
      el(
        "button.new",
        { onclick: () => actions.open(null) },
        icon("plus"),
        () => t.newConversation,
      ),
      el("label.search", {}, icon("search"), this.#search),
      this.#list,
      !info.saves && el("p.aside", {}, () => t.notSaved),
      preferences(),
    );
    document.addEventListener("visibilitychange", () => document.hidden || this.refresh());
  }

  select(id) {
    this.#selected = id;
    for (const button of this.#list.querySelectorAll("[data-id]")) {
      button.setAttribute("aria-current", button.dataset.id === id);
    }
  }

  async refresh() {
    clearTimeout(this.#timer);
    this.#loading?.abort();
    const { signal } = (this.#loading = new AbortController());
    try {
      const { summaries, more } = await this.#load(signal);
      this.#show(summaries, more);
      if (summaries.some((summary) => summary.is_running)) this.#refreshIn(WATCH_MILLISECONDS);
    } catch (error) {
      if (!signal.aborted) complain(error);
    }
  }

  #refreshIn(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.refresh(), milliseconds);
  }

  async #load(signal) {
    const found = new Map();
    let more = true;
    for (let page = 0; more && page < this.#pages; page++) {
      const query = { search: this.#search.value.trim(), limit: PAGE, offset: page * PAGE };
      const listing = await get("api/conversations", { query, signal });
      for (const summary of listing.conversations) found.set(summary.id, summary);
      more = listing.more;
    }
    return { summaries: [...found.values()], more };
  }

  #show(summaries, more) {
    const isSearch = Boolean(this.#search.value.trim());
    const state = JSON.stringify([summaries, more, isSearch]);
    if (state === this.#shown) return;
    this.#shown = state;
    const focused = document.activeElement.dataset.id;
    const groups = Map.groupBy(summaries, (summary) => period(summary.updated));
    fill(
      this.#list,
      [...groups.values()].map((group) => [
        el("h2", {}, () => period(group[0].updated)),
        el(
          "ul",
          {},
          group.map((summary) => this.#entry(summary)),
        ),
      ]),
      !summaries.length && el("p.aside", {}, () => (isSearch ? t.noMatches : t.noConversations)),
      more && el("button.quiet", { onclick: () => this.#showMore() }, () => t.showMore),
    );
    this.select(this.#selected);
    if (focused) this.#list.querySelector(`[data-id="${CSS.escape(focused)}"]`)?.focus();
  }

  #showMore() {
    this.#pages += 1;
    [...this.#list.querySelectorAll("[data-id]")].at(-1).focus();
    this.refresh();
  }

  #entry({ id, title, is_running }) {
    const name = () => title || t.newConversation;
    const attributes = { "data-id": id, title: name, onclick: () => this.#actions.open(id) };
    return el(
      "li",
      {},
      el("button.entry", attributes, is_running && spinner(), name),
      iconButton(
        "trash",
        () => t.deleteNamed(name()),
        () => this.#delete(id, name()),
      ),
    );
  }

  async #delete(id, title) {
    if (!(await confirmDeletion(title))) return;
    try {
      await remove(pathOf(id));
      this.element.querySelector(".new").focus();
      this.#actions.deleted(id);
    } catch (error) {
      complain(error);
    }
    this.refresh();
  }
}
