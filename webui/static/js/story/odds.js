// Token probabilities: a reply as tinted tokens, each of which shows its rivals and can branch.

import { announce, fill, h } from "../lib/dom.js";
import { afterPause } from "../lib/timing.js";
import { percent } from "../lib/words.js";
import { call } from "../server/http.js";
import { outbox } from "../server/outbox.js";
import { float, moveFocus } from "../ui/popover.js";

const HOVER_PAUSE = 250;

const spelled = (text) =>
  text.replaceAll("\n", "↵").replaceAll("\t", "⇥").replace(/^ +$/, "␣").trim() || "(end)";

function showRivals(story, node, tokens, index, span) {
  const token = tokens[index];
  const rivals = token.top.some((rival) => rival.text === token.text)
    ? token.top
    : [...token.top, token];
  const buttons = rivals.map(({ text, p }) => {
    const onclick = () => {
      list.hidePopover();
      return story.replies.write({ extend: node.id, token: index, text });
    };
    const attributes = { onclick, ariaCurrent: text === token.text, "--odds": p };
    return h(
      "button.rival",
      attributes,
      h("span.grow.clip", spelled(text)),
      h("span.figure", percent(p)),
    );
  });
  const list = h(
    "div.rivals",
    {
      role: "dialog",
      ariaLabel: "Candidates",
      onkeydown: (event) => void moveFocus(event, buttons),
    },
    buttons,
    h("p.hint", "Choose one to branch from here."),
  );
  float(list, span.getClientRects()[0]);
  return list;
}

/** Closes a list that hovering opened, once the pointer is on neither it nor its token. */
function closeOnLeaving(list, span) {
  const close = afterPause(
    HOVER_PAUSE,
    () => list.matches(":hover, :focus-within") || span.matches(":hover") || list.remove(),
  );
  list.addEventListener("pointerleave", close);
  span.addEventListener("pointerleave", close, { once: true });
}

function drawTokens(element, story, node, tokens) {
  const open = (span) => showRivals(story, node, tokens, spans.indexOf(span), span);
  let hovered = null;
  const openSoon = afterPause(
    HOVER_PAUSE,
    () => hovered.isConnected && closeOnLeaving(open(hovered), hovered),
  );
  const spans = tokens.map(({ text, p }) => {
    if (p === null) return h("span", text);
    const onpointerenter = ({ target, pointerType }) => {
      hovered = target;
      if (pointerType === "mouse") openSoon();
    };
    const onclick = ({ target }) => {
      openSoon.cancel();
      open(target).firstChild.focus();
    };
    return h(
      "span.token",
      { "--doubt": 1 - p, onpointerenter, onpointerleave: openSoon.cancel, onclick },
      text,
    );
  });
  const sampled = spans.filter((span) => span.className);
  fill(element, spans);
  if (!sampled.length) return;

  let at = 0;
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Enter: 0 }[event.key];
    if (step === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (!step) return open(sampled[at]).firstChild.focus();
    sampled[at].classList.remove("current");
    at = (at + step + sampled.length) % sampled.length;
    sampled[at].classList.add("current");
    const { text, p } = tokens[spans.indexOf(sampled[at])];
    announce(`${spelled(text)}, ${percent(p)}`);
  };
  sampled[0].classList.add("current");
  const ariaLabel = "Tokens. Left and right arrows move; Enter lists the candidates.";
  Object.assign(element, { tabIndex: 0, role: "application", ariaLabel, onkeydown });
}

/** Whether the model may have sampled some of a node: an edit keeps the odds of what it left alone. */
export function hasOdds(story, node) {
  return story.isGenerated(node) && !story.replies.live.has(node.id);
}

/** A node's text. Its tokens are fetched once it scrolls into view. */
export function oddsText(story, node) {
  const element = h("span.odds", node.text);
  const watcher = new IntersectionObserver(async (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    await outbox.flush();
    const { tokens } = await call(
      "GET",
      `${story.path}/nodes/${node.id}/tokens`,
      undefined,
      story.signal,
    );
    if (tokens.length) drawTokens(element, story, node, tokens);
  });
  watcher.observe(element);
  return element;
}
