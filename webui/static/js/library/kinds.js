// The kinds of document, as the page speaks of them.

import { MODES } from "../story/modes.js";

export const KINDS = {
  stories: {
    one: "story",
    exports: {
      markdown: "Markdown",
      text: "plain text",
      kobold: "Kobold save",
      sillytavern: "SillyTavern chat",
    },
  },
  characters: {
    one: "character",
    lede: "The people you talk to. Cards from elsewhere can be dropped on this page.",
    exports: { png: "PNG card", json: "JSON card", charx: "CHARX" },
  },
  personas: {
    one: "persona",
    lede: "Who you are in a chat.",
    exports: {},
  },
  lorebooks: {
    one: "lorebook",
    lede: "Facts about your world, handed to the model when their words come up.",
    exports: { sillytavern: "SillyTavern lorebook", card: "V3 lorebook" },
  },
};

export const addressOf = ({ kind, id }) => `#/${kind}/${id}`;

export function displayName({ kind, name, mode }) {
  if (name?.trim()) return name;
  if (kind !== "stories") return `Unnamed ${KINDS[kind].one}`;
  return mode === "instruct"
    ? "Untitled conversation"
    : `Untitled ${MODES[mode].label.toLowerCase()}`;
}

export function go(summary) {
  location.hash = addressOf(summary);
}
