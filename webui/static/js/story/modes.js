export const MODES = {
  story: {
    label: "Story",
    blurb: "One text, written by you and the model.",
  },
  adventure: {
    label: "Adventure",
    blurb: "You act, and the model tells what happens.",
    opening: "Set the scene with Tell, then say what you do.",
    placeholder: "What do you do?",
  },
  chat: {
    label: "Chat",
    blurb: "Talk with one character, or a room full.",
    opening: "Nobody has spoken yet.",
    placeholder: "Say something…",
  },
  instruct: {
    label: "Instruct",
    blurb: "Ask for an outline, a rewrite or an answer.",
    opening: "What are we working on?",
    placeholder: "Ask for anything…",
  },
};
