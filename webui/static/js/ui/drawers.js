// The library and the side panel: columns on a wide screen, and drawers over the page on a narrow one.

import { byId } from "../lib/dom.js";
import { Emitter } from "../lib/emitter.js";
import { recall, remember } from "../lib/storage.js";

class Drawer extends Emitter {
  constructor(id, roomFor, openByDefault) {
    super();
    this.element = byId(id);
    this.button = byId(`${id}-toggle`);
    this.room = matchMedia(`(width >= ${roomFor})`);
    this.openByDefault = openByDefault;
    this.button.setAttribute("aria-controls", id);
    this.button.onclick = () => this.toggle(!this.open);
    byId(`${id}-close`).onclick = () => this.toggle(false);
    byId("scrim").addEventListener("click", () => this.dismiss());
    this.element.addEventListener("keydown", (event) => event.key === "Escape" && this.dismiss());
    this.room.onchange = () => this.restore();
  }

  get open() {
    return !this.element.hidden;
  }

  /** Opens or closes the drawer as it was left, where there is room for it. */
  restore() {
    const wanted = recall(`${this.element.id}-open`, this.openByDefault);
    this.#show(this.room.matches && !this.button.hidden && wanted);
  }

  toggle(open) {
    if (this.room.matches) remember(`${this.element.id}-open`, open);
    this.#show(open);
    (open ? this.element : this.button).focus();
  }

  /** Closes the drawer if it covers the page. */
  dismiss() {
    if (this.open && !this.room.matches) this.toggle(false);
  }

  offer(available) {
    this.button.hidden = !available;
    this.restore();
  }

  #show(open) {
    this.element.hidden = !open;
    this.element.classList.toggle("floating", !this.room.matches);
    this.button.ariaExpanded = open;
    const covered = Boolean(document.querySelector(".drawer.floating:not([hidden])"));
    byId("scrim").hidden = !covered;
    document.querySelector("main").inert = covered;
    this.emit("toggle", open);
  }
}

export const libraryDrawer = new Drawer("library", "60rem", true);
export const panelDrawer = new Drawer("panel", "75rem", false);
