// Shows a run's events in its turn, as they come.

import { el, fill } from "../dom.js";
import { t } from "../language.js";
import { Activity } from "./activity.js";
import { approvalCard } from "./approval.js";
import { announce } from "./toasts.js";

const REASONING_CHARS = 600;

export class LiveTurn {
  #turn;
  #decide;
  #activity;
  #approvals = new Map();
  #running = new Set();
  #asking = el("div");
  #draft = el("div.draft");
  #reasoning = el("p");

  /** `seconds` is how long the run had gone on before this page saw it. */
  constructor(turn, seconds, decide) {
    this.#turn = turn;
    this.#decide = decide;
    this.#activity = new Activity(seconds);
    const reasoning = el("div.reasoning", {}, this.#reasoning);
    fill(turn.live, this.#draft, this.#asking, reasoning, this.#activity.element);
  }

  get isWaiting() {
    return this.#approvals.size > 0;
  }

  close() {
    this.#activity.close();
    this.#turn.live.remove();
  }

  show(event) {
    switch (event.kind) {
      case "lost":
      case "found":
        return this.#activity.setLost(event.kind === "lost");
      case "progress":
        return this.#activity.showProgress(event);
      case "notice":
        return this.#turn.addNotice(event.message);
      case "turn_started":
        return this.#doing("thinking");
      case "reasoning_delta":
        this.#activity.show("thinking");
        return fill(
          this.#reasoning,
          (this.#reasoning.textContent + event.text).slice(-REASONING_CHARS),
        );
      case "text_delta":
        this.#draft.append(event.text);
        return this.#doing("writing");
      case "draft_withdrawn":
        this.#draft.replaceChildren();
        return this.#doing("thinking");
      case "approval_asked":
        return this.#askApproval(event);
      case "approval_settled":
        this.#approvals.get(event.id)?.remove();
        this.#approvals.delete(event.id);
        return this.#doing("running");
      case "step_started":
        this.#running.add(event.call.id);
        this.#turn.startStep(event.call);
        return this.#doing("running");
      case "step_finished":
        this.#running.delete(event.step.id);
        this.#turn.finishStep(event.step);
        return this.#doing(this.#running.size ? "running" : "thinking");
      case "run_ended":
        this.close();
        this.#turn.finish(event.turn, event);
        return announce(event.turn.answer?.text ?? event.error ?? t.stopped);
    }
  }

  #doing(activity) {
    this.#reasoning.replaceChildren();
    this.#activity.show(this.isWaiting ? "waiting" : activity);
  }

  #askApproval({ call, reason }) {
    const card = approvalCard(call, reason, (approve) => this.#decide(call.id, approve));
    this.#approvals.set(call.id, card);
    this.#asking.append(card);
    this.#doing("waiting");
    card.scrollIntoView({ block: "nearest" });
    announce(`${t.activities.waiting}: ${reason}`);
  }
}
