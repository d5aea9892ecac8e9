import { el } from "../dom.js";

export function highlighted({ kind, text }) {
  return kind === "plain" ? text : el("span", { "data-token": kind }, text);
}

/** A box that may scroll, so the keyboard can reach it. */
export function block(...content) {
  return el("pre", { tabindex: 0 }, content);
}

/** A call's code, and then its other arguments by name. */
export function argumentsOf(call) {
  const code = call.arguments.filter(({ spans }) => spans);
  const others = call.arguments.filter(({ spans }) => !spans);
  const pair = ({ name, text }) => [el("dt", {}, name), el("dd", {}, text)];
  return [
    code.map(({ spans }) => el("div.code", {}, block(spans.map(highlighted)))),
    others.length > 0 && el("dl.arguments", {}, others.map(pair)),
  ];
}
