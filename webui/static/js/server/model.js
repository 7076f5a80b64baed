// Which model the server has, and whether it is ready. Anyone may ask this; models/ changes it.

import { Emitter } from "../lib/emitter.js";
import { attempt } from "./http.js";

const PAUSE_WHEN_SETTLED = 5000;
const PAUSE_OTHERWISE = 1000;

/** Emits "change". `state` is /health's status, "unknown" at first, or "unreachable". */
class Model extends Emitter {
  state = "unknown";
  name = "";
  stage = ""; // of a download or a load
  progress = 0;
  error = "";
  #last = "";
  #timer;

  /** One that was unloaded for being idle comes back when it is asked for something. */
  get usable() {
    return this.state === "ready" || this.state === "asleep";
  }

  get missing() {
    return !this.stage && (this.state === "none" || this.state === "failed");
  }

  /** Asks now, and from then on every so often. */
  async check() {
    const health = await attempt("GET", "health")
      .then((response) => response.json())
      .catch(() => ({ status: "unreachable" }));
    if (JSON.stringify(health) !== this.#last) {
      this.#last = JSON.stringify(health);
      const { status: state, model: name, stage, progress, error } = health;
      Object.assign(this, { state, name, stage, progress, error }).emit("change");
    }
    const pause = this.usable && !this.stage ? PAUSE_WHEN_SETTLED : PAUSE_OTHERWISE;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.check(), pause);
  }
}

export const model = new Model();
