import { h } from "../lib/dom.js";
import { afterPause } from "../lib/timing.js";
import { count, wordsIn } from "../lib/words.js";

const COUNTING_PAUSE = 500;
const LONGEST_WORD = 30;

/** Counts again only the passages that changed: a whole novel would hold up the typing. */
export function wordCount(story) {
  const element = h("span.words.hint.figure");
  const counted = new WeakMap(); // node -> { before, text, words }
  const recount = afterPause(COUNTING_PAUSE, () => {
    let total = 0;
    let before = ""; // a passage may begin in the middle of a word
    for (const node of story.passages) {
      const { text } = node;
      const known = counted.get(node);
      if (known?.before !== before || known.text !== text)
        counted.set(node, { before, text, words: wordsIn(before + text) - wordsIn(before) });
      total += counted.get(node).words;
      before = (before + text.slice(-LONGEST_WORD)).slice(-LONGEST_WORD);
    }
    element.textContent = count(total, "word");
  });
  story.on("change", recount);
  recount();
  return element;
}
