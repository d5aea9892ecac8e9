// The line that says what a run is doing and for how long, with a bar if the end is known.

import { el, fill } from "../dom.js";
import { clock, size } from "../format.js";
import { spinner } from "../icons.js";
import { t } from "../language.js";

export class Activity {
  #label = el("span.label");
  #shown = null;
  #bar = el("progress", { hidden: true, "aria-label": () => t.progress });
  #amount = el("span");
  #timer;

  constructor(seconds) {
    const started = performance.now() - seconds * 1000;
    const elapsed = el("span.clock");
    const tick = () => (elapsed.textContent = clock((performance.now() - started) / 1000));
    const lost = el("span.lost", {}, () => t.reconnecting);
    this.element = el(
      "div.activity",
      {},
      spinner(),
      this.#label,
      lost,
      elapsed,
      this.#bar,
      this.#amount,
    );
    this.#timer = setInterval(tick, 250);
    tick();
    this.show("starting");
  }

  close() {
    clearInterval(this.#timer);
  }

  setLost(isLost) {
    this.element.classList.toggle("is-lost", isLost);
  }

  show(activity) {
    if (activity === this.#shown) return;
    this.#shown = activity;
    fill(this.#label, () => t.activities[activity]);
    this.#bar.hidden = this.#amount.hidden = true;
  }

  showProgress({ message, done, total, unit }) {
    this.#shown = null;
    fill(this.#label, () => t.task(message));
    this.#bar.hidden = this.#amount.hidden = !total;
    if (!total) return;
    Object.assign(this.#bar, { max: total, value: done ?? 0 });
    // In thousands, as the notice of a download counts them.
    const amount = (count) =>
      unit === "bytes" ? size(count, 1000) : count.toLocaleString(t.locale);
    this.#amount.textContent = `${amount(done ?? 0)} / ${amount(total)}`;
  }
}
