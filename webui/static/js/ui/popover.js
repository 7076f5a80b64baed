// Things that float beside a control: menus, and the list of a token's rivals.

import { h, icon } from "../lib/dom.js";

const MARGIN = 6;

/** Shows `element` below the rectangle `near`, or above it if that has more room. */
export function float(element, near) {
  element.popover = "auto";
  element.addEventListener("toggle", (event) => event.newState === "closed" && element.remove());
  document.querySelector("main").append(element);
  element.showPopover();
  const { width, height } = element.getBoundingClientRect();
  const [above, below] = [near.top - MARGIN, innerHeight - near.bottom - MARGIN];
  const goesBelow = below >= Math.min(height, above);
  element.style.maxHeight = `${Math.min(height + 1, goesBelow ? below : above)}px`;
  element.style.top = `${goesBelow ? near.bottom : Math.max(MARGIN, near.top - height)}px`;
  element.style.left = `${Math.max(MARGIN, Math.min(near.left, innerWidth - width - MARGIN))}px`;
}

/** Lets the arrow keys, Home and End move focus among `controls`. */
export function moveFocus(event, controls, [back, forward] = ["ArrowUp", "ArrowDown"]) {
  const at = controls.indexOf(document.activeElement);
  const to = { [back]: at - 1, [forward]: (at + 1) % controls.length, Home: 0, End: -1 }[event.key];
  if (to === undefined) return null;
  event.preventDefault();
  controls.at(to).focus();
  return controls.at(to);
}

/** Opens a menu of `{ icon, label, run }` items at `button`. Falsy items are left out. */
export function menu(button, items) {
  const close = () => {
    element.hidePopover();
    button.focus();
  };
  const controls = items.filter(Boolean).map((item) => {
    const onclick = () => {
      close();
      return item.run();
    };
    return h("button", { role: "menuitem", tabIndex: -1, onclick }, icon(item.icon), item.label);
  });
  const onkeydown = (event) => {
    if (event.key !== "Tab" && event.key !== "Escape") return void moveFocus(event, controls);
    event.preventDefault();
    close();
  };
  const element = h("div.menu", { role: "menu", ariaLabel: button.ariaLabel, onkeydown }, controls);
  float(element, button.getBoundingClientRect());
  controls[0].focus();
}

/** A click handler that opens the menu that `items()` lists. */
export const opensMenu = (items) => ({
  ariaHasPopup: "menu",
  onclick: (event) => menu(event.currentTarget, items()),
});
