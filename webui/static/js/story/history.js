// Undo and redo. Nothing is ever taken out of the tree, so both only change what is chosen.

export class History {
  // Each step is a list of { parent, from, to }.
  #done = [];
  #undone = [];

  /** `choose(parent, id)` makes a choice without recording it. */
  constructor(story, choose) {
    Object.assign(this, { story, choose });
  }

  /** Records a step, or with `joined`, more of the last one. */
  record(moves, joined = false) {
    if (!moves.length) return;
    if (joined && this.#done.length) this.#done.at(-1).push(...moves);
    else this.#done.push(moves);
    this.#undone = [];
  }

  get canUndo() {
    return this.#done.length > 0 || this.story.tree.path.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0 || this.story.tree.alternatives(this.story.tree.end).length > 0;
  }

  undo() {
    const step = this.#done.pop() ?? this.#lastStep();
    for (const { parent, from } of step.toReversed()) this.choose(parent, from);
    this.#undone.push(step);
  }

  redo() {
    const step = this.#undone.pop() ?? this.#nextStep();
    for (const { parent, to } of step) this.choose(parent, to);
    this.#done.push(step);
  }

  // With no record, as after a reload, the tree itself says what came last and what came next.

  #lastStep() {
    const { tree } = this.story;
    const last = tree.path.at(-1);
    const wordings = tree.alternatives(last.parent).filter((node) => node.slot === last.slot);
    return [
      { parent: last.parent, from: wordings[wordings.indexOf(last) - 1]?.id ?? null, to: last.id },
    ];
  }

  #nextStep() {
    const { tree } = this.story;
    return [{ parent: tree.end, from: null, to: tree.alternatives(tree.end).at(-1).id }];
  }
}
