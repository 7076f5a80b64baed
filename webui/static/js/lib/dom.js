// Building elements. Strings always become text nodes, so no text can turn into markup.

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

/**
 * `h("a.button", { href, onclick }, "Label")`. Attributes may be left out, and children may be
 * nested arrays; null, undefined, false and "" are skipped.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (tag === "button") element.type = "button";
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null) continue;
    if (name.startsWith("--")) element.style.setProperty(name, value);
    // As a property, a handler that happened to return false would cancel its event.
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name in element) element[name] = value;
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) if (child || child === 0) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** Makes `wanted` the children of `parent`, leaving alone (and focused) those already in place. */
export function arrange(parent, wanted) {
  const keep = new Set(wanted);
  for (const child of [...parent.childNodes]) if (!keep.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** Runs `redraw`, then gives focus back to the control of the same name, if it was replaced. */
export function keepingFocus(container, redraw) {
  const focused = container.contains(document.activeElement) && document.activeElement;
  redraw();
  if (!focused || focused.isConnected) return;
  const name = (control) =>
    control.ariaLabel ?? control.labels?.[0]?.textContent ?? control.textContent;
  const controls = [...container.querySelectorAll("a, button, input, select, textarea")];
  (controls.findLast((control) => name(control) === name(focused)) ?? container).focus({
    preventScroll: true,
  });
}

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.classList.add("icon");
  svg.ariaHidden = "true";
  svg.appendChild(document.createElementNS(SVG, "use")).setAttribute("href", `#icon-${name}`);
  return svg;
}

/** A button that shows only an icon. */
export function tool(name, label, onclick, attributes = {}) {
  return h("button.tool", { title: label, ariaLabel: label, onclick, ...attributes }, icon(name));
}

/** Says something to screen readers alone. */
export function announce(text) {
  fill(byId("announcer"), h("p", text));
}

export function randomId() {
  // crypto.randomUUID needs a secure origin, which a phone on the home network does not have.
  const bytes = crypto.getRandomValues(new Uint8Array(8));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
