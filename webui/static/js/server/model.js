// Which model the server has, and whether it is ready. A way to choose one belongs on top of this.

import { Emitter } from "../lib/emitter.js";
import { attempt } from "./http.js";

const PAUSE_WHEN_READY = 10_000;
const PAUSE_OTHERWISE = 1000;

/** Emits "change". `state` is /health's status, "unknown" at first, or "unreachable". */
class Model extends Emitter {
  state = "unknown";
  name = "";
  progress = 0;
  error = "";
  #last = "";
  #timer;

  get ready() {
    return this.state === "ready";
  }

  /** Asks now, and from then on every so often. */
  async check() {
    const health = await attempt("GET", "health")
      .then((response) => response.json())
      .catch(() => ({ status: "unreachable" }));
    const now = {
      state: health.status,
      name: health.model,
      progress: health.progress,
      error: health.error,
    };
    if (JSON.stringify(now) !== this.#last) {
      this.#last = JSON.stringify(now);
      Object.assign(this, now).emit("change");
    }
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.check(), this.ready ? PAUSE_WHEN_READY : PAUSE_OTHERWISE);
  }
}

export const model = new Model();
