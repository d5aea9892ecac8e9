import { el } from "../dom.js";
import { icon } from "../icons.js";
import { t } from "../language.js";
import { argumentsOf } from "./code.js";
import { toolName } from "./step.js";
import { complain } from "./toasts.js";

/** It never takes the focus, so a key meant for the question box can't approve a call. */
export function approvalCard(call, reason, decide) {
  const choices = el(
    "fieldset.choices",
    {},
    el("button", { onclick: () => choose(false) }, () => t.refuse),
    el("button.primary", { onclick: () => choose(true) }, () => t.approve),
  );

  function choose(approve) {
    choices.disabled = true;
    decide(approve).catch((error) => {
      choices.disabled = false;
      complain(error);
    });
  }

  const title = () => t.allow(toolName(call.tool));
  return el(
    "section.card.approval",
    { "aria-label": title },
    el("header", {}, icon("shield"), el("div", {}, el("h3", {}, title), el("p", {}, reason))),
    argumentsOf(call),
    choices,
  );
}
