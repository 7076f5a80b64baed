import { h, randomId } from "../lib/dom.js";

/**
 * Shows a modal dialog, and resolves to the value of the button that closed it ("" for Escape).
 * `buttons` maps values to labels; the last one is the main one, which Enter presses, unless it
 * is "cancel".
 */
export function ask(title, body, buttons = { done: "Done" }) {
  const heading = h("h2", { id: randomId() }, title);
  const choices = Object.entries(buttons).map(([value, label], index, all) =>
    index === all.length - 1 && value !== "cancel"
      ? h("button.primary", { type: "submit", value }, label)
      : h("button.outline", { onclick: () => dialog.close(value) }, label),
  );
  const form = h("form.stack", { method: "dialog" }, heading, body, h("footer.row.wrap", choices));
  const dialog = h("dialog", { "aria-labelledby": heading.id }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}
