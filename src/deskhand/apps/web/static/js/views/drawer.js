// On a narrow screen, the sidebar slides over the conversation.

import { el } from "../dom.js";

export class Drawer {
  #panel;
  #behind;
  #opener = null;

  constructor(panel, behind) {
    this.#panel = panel;
    this.#behind = behind;
    this.elements = [panel, el("div.scrim", { onclick: () => this.close() })];
    panel.addEventListener("keydown", ({ key }) => key === "Escape" && this.close());
    // The width at which frame.css puts the sidebar back beside the conversation.
    matchMedia("(max-width: 52rem)").addEventListener("change", () => this.close());
  }

  open() {
    this.#opener = document.activeElement;
    this.#set(true);
    this.#panel.querySelector("button").focus();
  }

  close() {
    this.#set(false);
    this.#opener?.focus();
    this.#opener = null;
  }

  #set(isOpen) {
    this.#panel.classList.toggle("open", isOpen);
    this.#behind.inert = isOpen;
  }
}
