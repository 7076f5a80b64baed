// Asks the server what the next prompt holds, and has it read ahead while the person types.

import { Emitter } from "../lib/emitter.js";
import { afterPause } from "../lib/timing.js";
import { call } from "../server/http.js";
import { model } from "../server/model.js";
import { outbox } from "../server/outbox.js";

const TYPING_PAUSE = 400;

/** Emits "change". `report` is the server's answer; while it is null, `problem` may say why. */
export class Context extends Emitter {
  report = null;
  problem = "";
  #next = {}; // { draft, speaker } as the composer has them
  #readAhead = false;
  #request = null;
  #askSoon = afterPause(TYPING_PAUSE, () => this.#ask());

  constructor(story) {
    super();
    this.story = story;
    story.on("change", this.#askSoon);
    story.replies.on("done", this.#askSoon);
    model.on("change", this.#askSoon, story.signal);
    outbox.on("op", () => this.expect(this.#next), story.signal);
    this.#ask();
  }

  /** Says what the person is about to send. */
  expect(next) {
    this.#next = next;
    this.#readAhead = true;
    this.#askSoon();
  }

  async #ask() {
    const { story } = this;
    if (story.signal.aborted || story.replies.busy || !model.ready || !(await outbox.flush()))
      return;
    this.#request?.abort();
    const { signal } = (this.#request = new AbortController());
    const body = {
      parent: story.tree.end,
      ...this.#next,
      read_ahead: this.#readAhead && !story.replies.busy,
    };
    this.#readAhead = false;
    try {
      this.report = await call("POST", `${story.path}/context`, body, signal);
      this.problem = "";
    } catch (error) {
      if (signal.aborted) return;
      this.report = null;
      this.problem = error.message;
    }
    this.emit("change");
  }
}
