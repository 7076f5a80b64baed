import { h } from "../lib/dom.js";
import { recall, remember } from "../lib/storage.js";
import { ask } from "../ui/dialog.js";

let password = recall("password");
let asking = null;

export function authorization() {
  if (password === null) return {};
  // A header holds bytes, so a password beyond Latin-1 goes as its UTF-8.
  return { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(password))}` };
}

async function showDialog() {
  const input = h("input.input", {
    type: "password",
    autocomplete: "current-password",
    required: true,
  });
  const keep = h("input", { type: "checkbox", checked: true });
  const body = [
    password === null
      ? h("p", "This server was started with --password.")
      : h("p.fault", { role: "alert" }, "That password was not accepted. Try again."),
    h("label.field", "Password", input),
    h("label.check", keep, "Remember it in this browser"),
  ];
  while (!(await ask("Unlock the library", body, { unlock: "Unlock" })));
  password = input.value;
  remember("password", keep.checked ? password : null);
}

/** Resolves once a password has been entered. Requests refused together share one dialog. */
export function askForPassword() {
  return (asking ??= showDialog().finally(() => (asking = null)));
}
