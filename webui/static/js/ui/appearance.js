// Theme and type. They belong to the device, so they stay in the browser. theme.js applies them
// before the first paint.

import { h } from "../lib/dom.js";
import { remember } from "../lib/storage.js";
import { ask } from "./dialog.js";
import { segments } from "./fields.js";

const CHOICES = {
  theme: ["Theme", { system: "System", light: "Light", dark: "Dark" }, "system"],
  face: ["Typeface", { serif: "Serif", sans: "Sans", mono: "Typewriter" }, "serif"],
  size: ["Text size", { small: "Small", medium: "Medium", large: "Large" }, "medium"],
};

export function chooseAppearance() {
  const chosen = document.documentElement.dataset;
  const rows = Object.entries(CHOICES).map(([name, [label, options, usual]]) => {
    const choose = (value) => {
      chosen[name] = value;
      remember("appearance", { ...chosen });
    };
    const value = chosen[name] ?? usual;
    return h("div.field", h("span.eyebrow", label), segments(label, options, value, choose));
  });
  return ask("Appearance", rows);
}
