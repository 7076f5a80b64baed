/** An EventTarget whose listeners are handed the event's value. */
export class Emitter extends EventTarget {
  on(name, listener, signal) {
    this.addEventListener(name, (event) => listener(event.detail), { signal });
  }

  emit(name, detail) {
    this.dispatchEvent(new CustomEvent(name, { detail }));
  }
}
