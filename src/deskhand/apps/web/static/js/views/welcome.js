// An empty conversation: questions to try, and the data that there is to ask about.

import { el } from "../dom.js";
import { icon } from "../icons.js";
import { t } from "../language.js";
import { sources } from "./sources.js";

export function welcome(info, ask) {
  const hasData = info.sources.length > 0;
  const takesFiles = info.upload_suffixes.length > 0;
  return el(
    "div.welcome",
    {},
    el("h2", {}, () => t.welcome),
    el("p.lead", {}, () => t.promise),
    info.suggestions.length > 0 && [
      el("h3", {}, () => t.tryOne),
      suggestions(info.suggestions, ask),
    ],
    hasData && [el("h3", {}, () => t.yourData), sources(info)],
    takesFiles && el("p.invitation", {}, icon("file"), () => (hasData ? t.dropToo : t.dropFirst)),
  );
}

export function suggestions(offered, ask) {
  const button = (words) =>
    el("button", { onclick: () => ask(words[t.code]) }, () => words[t.code], icon("arrow"));
  return el("div.suggestions", {}, offered.map(button));
}
