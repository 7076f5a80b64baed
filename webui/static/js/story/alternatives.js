// Several replies side by side, until one is kept.

import { fill, h } from "../lib/dom.js";
import { withNames } from "./cast.js";
import { typeset } from "./typeset.js";

export class Alternatives {
  element = h("section.alternatives", { ariaLabel: "Alternatives", hidden: true });
  #ids = null;
  #bodies = [];

  /** `onKept` is called once the person has chosen. */
  constructor(story, onKept) {
    Object.assign(this, { story, onKept });
  }

  draw() {
    const { story } = this;
    if (story.comparing !== this.#ids) this.#layOut(story.comparing);
    for (const [index, id] of (this.#ids ?? []).entries()) {
      const [node, body] = [story.tree.node(id), this.#bodies[index]];
      const text = node ? story.content(node).text : "";
      body.classList.toggle("writing", !node || story.replies.live.has(id));
      if (body.dataset.length === String(text.length)) continue;
      body.dataset.length = text.length;
      fill(
        body,
        story.mode === "story" || !text.trim()
          ? h("p", text.trim())
          : typeset(story, withNames(story, node, text)),
      );
    }
  }

  #layOut(ids) {
    this.#ids = ids;
    this.element.hidden = !ids;
    this.#bodies = (ids ?? []).map(() => h("div.prose.body", { dir: "auto" }));
    const column = (body, index) => {
      const keep = h(
        "button.outline",
        { onclick: () => this.#keep(ids[index]) },
        `Keep ${index + 1}`,
      );
      return h("div.alternative", body, keep);
    };
    fill(this.element, this.#bodies.map(column));
  }

  #keep(id) {
    const node = this.story.tree.node(id);
    if (!node || node.removed) return;
    this.story.choose(node);
    this.story.present({ comparing: null });
    this.onKept();
  }
}
