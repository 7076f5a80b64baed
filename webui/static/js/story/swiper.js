import { h, tool } from "../lib/dom.js";

/** "‹ 2 / 3 ›" for a node that has alternatives. */
export function swiper(story, node) {
  const siblings = node ? story.siblings(node) : [];
  if (siblings.length < 2) return null;
  const place = siblings.indexOf(node) + 1;
  return h(
    "div.swiper.row",
    { role: "group", ariaLabel: `Version ${place} of ${siblings.length}` },
    tool("previous", "Previous version", () => story.swipe(node, -1)),
    h("span.figure", { ariaHidden: "true" }, `${place} / ${siblings.length}`),
    tool("next", "Next version", () => story.swipe(node, 1)),
  );
}

const SWIPE_DISTANCE = 70;

/** Calls `swipe(step)` when a finger crosses `element` sideways. */
export function onFingerSwipe(element, swipe) {
  let start;
  element.addEventListener("touchstart", ({ touches }) => (start = touches[0]), { passive: true });
  element.addEventListener("touchend", ({ changedTouches: [end], target }) => {
    const [across, down] = [end.clientX - start.clientX, end.clientY - start.clientY];
    const selecting = target.closest("pre, table, textarea") || !getSelection().isCollapsed;
    if (!selecting && Math.abs(across) > Math.max(SWIPE_DISTANCE, 2 * Math.abs(down)))
      swipe(across < 0 ? 1 : -1);
  });
}
