// The screen: the list of conversations, the open one, and the box to type in.

import { conversationInAddress, showConversation } from "./address.js";
import { Conversation } from "./conversation.js";
import { el, fill } from "./dom.js";
import { t } from "./language.js";
import { Composer } from "./views/composer.js";
import { Drawer } from "./views/drawer.js";
import { dropZone } from "./views/dropzone.js";
import { Header } from "./views/header.js";
import { Sidebar } from "./views/sidebar.js";
import { announcer, toasts } from "./views/toasts.js";

export class App {
  #info;
  #open;
  #stage = el("div.stage");

  constructor(info) {
    this.#info = info;
    const upload = info.upload_suffixes.length ? (files) => this.#open.upload(files) : null;
    this.composer = new Composer(info, {
      ask: (question) => this.#open.ask(question),
      stop: () => this.#open.stop(),
      upload,
    });
    this.sidebar = new Sidebar(info, {
      open: (id) => this.#go(id),
      deleted: (id) => id === this.#open.id && this.#go(null, { replace: true }),
    });
    this.header = new Header(info, () => this.drawer.open());
    const main = el("main", {}, this.header.element, this.#stage, this.composer.element);
    this.drawer = new Drawer(this.sidebar.element, main);
    const skip = el("button.skip", { onclick: () => this.composer.focus() }, () => t.skip);
    fill(document.body, skip, this.drawer.elements, main, toasts, announcer, dropZone(upload));
  }

  start() {
    addEventListener("popstate", () => this.#show(conversationInAddress()));
    this.#show(conversationInAddress());
    this.sidebar.refresh();
  }

  #go(id, how) {
    if (id !== conversationInAddress()) showConversation(id, how);
    this.drawer.close();
    this.#show(id);
  }

  #show(id) {
    this.#open?.close();
    const conversation = new Conversation(id, this.#info, {
      changed: () => conversation === this.#open && this.#reflect(),
      listed: () => this.sidebar.refresh(),
      missing: () => conversation === this.#open && this.#go(null, { replace: true }),
      stale: () => conversation === this.#open && this.#show(conversation.id),
    });
    this.#open = conversation;
    fill(this.#stage, conversation.element);
    this.#reflect();
    conversation.load();
    // On a phone, focus would raise the keyboard over what the user came to read.
    if (matchMedia("(pointer: fine)").matches) this.composer.focus();
  }

  #reflect() {
    const { id, title, state } = this.#open;
    if (id !== conversationInAddress()) showConversation(id, { replace: true });
    this.header.show(this.#open);
    this.sidebar.select(id);
    this.composer.show(state);
    document.title = `${state === "waiting" ? "● " : ""}${title ? `${title} · ` : ""}Deskhand`;
  }
}
