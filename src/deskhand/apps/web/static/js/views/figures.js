// A figure in an answer, by where it came from.

import { el } from "../dom.js";
import { t, wordFor } from "../language.js";

export function figureView(figure, steps) {
  const { text, source } = figure;
  if (source === null) {
    const label = el("small", {}, () => t.unchecked);
    return el("mark.figure.unchecked", { title: () => t.uncheckedHelp }, text, " ", label);
  }
  if (!steps.has(source)) {
    return el("span.figure.given", { title: () => wordFor(t.given, source) ?? source }, text);
  }
  const button = el("button.figure.traced", { title: () => t.showSource(source) }, text);
  button.addEventListener("click", (event) => {
    event.preventDefault(); // it may be inside a link
    mark(steps.get(source).reveal(figure), button);
  });
  return button;
}

function mark(origin, button) {
  for (const old of document.querySelectorAll(".cited")) old.classList.remove("cited");
  origin.classList.add("cited");
  button.classList.add("cited");
  origin.tabIndex = -1;
  origin.onkeydown = ({ key }) => key === "Escape" && button.focus();
  origin.focus({ preventScroll: true });
  origin.scrollIntoView({ block: origin.matches("td") ? "center" : "start", inline: "nearest" });
}
