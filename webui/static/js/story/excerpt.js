// The stretch of a story that is on the page. A long one is never there whole unless asked for,
// because every keystroke would have to lay it out.

export class Excerpt {
  #first = Infinity;
  #end = Infinity; // while infinite, new passages appear as they come

  /** `share(node)` is how much of one helping a passage takes, from 0 to 1. */
  constructor(story, share) {
    Object.assign(this, { story, share });
  }

  get nodes() {
    const { shown } = this.story;
    if (this.#first >= shown.length) this.toEnd();
    return shown.slice(this.#first, this.#end);
  }

  get hasEarlier() {
    return this.#first > 0;
  }

  get hasLater() {
    return this.#end < this.story.shown.length;
  }

  showEarlier() {
    this.#first = this.#reach(this.#first - 1, -1) + 1;
  }

  showLater() {
    const end = this.#reach(this.#end, 1);
    this.#end = end < this.story.shown.length ? end : Infinity;
  }

  toEnd() {
    this.#first = this.story.shown.length;
    this.#end = Infinity;
    this.showEarlier();
  }

  /** Goes to the end, and lets go of the top if a long sitting has piled it up. */
  catchUp() {
    if (this.hasLater || this.nodes.reduce((sum, node) => sum + this.share(node), 0) > 2)
      this.toEnd();
  }

  include(index) {
    if (index >= this.#first && index < this.#end) return;
    this.#first = Math.max(0, index - 3);
    this.#end = index + 1;
    this.showLater();
  }

  /** The index just beyond one helping that starts at `index`. */
  #reach(index, step) {
    const { shown } = this.story;
    for (let taken = 0; shown[index] && taken < 1; index += step) taken += this.share(shown[index]);
    return index;
  }
}
