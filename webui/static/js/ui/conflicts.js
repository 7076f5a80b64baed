// What the person is asked when an edit could not be saved as it was.

import { h } from "../lib/dom.js";
import { ask } from "./dialog.js";

const readable = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 1));
const sample = (label, text) =>
  h("label.field", label, h("textarea.input", { readOnly: true, value: text }));

/** Resolves to the value that the field is to keep. */
export async function settleConflict(field, mine, theirs) {
  const joinable = typeof mine === "string" && typeof theirs === "string" && field !== "persona";
  const body = [
    h("p", `“${field.replaceAll("_", " ")}” was changed in another tab or on another device too.`),
    sample("Written there", readable(theirs)),
    sample("Written here", readable(mine)),
  ];
  const buttons = {
    theirs: "Use the other",
    ...(joinable && { both: "Keep both" }),
    mine: "Keep mine",
  };
  let choice;
  while (!(choice = await ask("Two versions", body, buttons)));
  return { mine, theirs, both: `${theirs}\n${mine}` }[choice];
}

export function showRefusal(reason, ops) {
  const texts = ops.map((op) => op.value ?? op.text ?? op.node?.text).filter(Boolean);
  return ask("This change was not saved", [
    h("p", reason),
    texts.length > 0 && sample("Copy what you want to keep", texts.map(readable).join("\n\n")),
  ]);
}
