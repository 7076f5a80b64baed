// A download or a load under way, with the button that cancels it.

import { announce, h } from "../lib/dom.js";
import { capitalized, duration, percent } from "../lib/words.js";
import { bytes } from "./entries.js";

const SECONDS_TO_ESTIMATE = 2;

function shortName(model) {
  const last = model.split(/[\\/]/).findLast(Boolean) ?? "";
  return /([^:]+)\.gguf$/i.exec(last)?.[1] ?? last;
}

export function progressCard(loader) {
  const title = h("h2.name");
  const figures = h("p.hint.figure");
  const bar = h("progress");
  const cancel = h("button.outline", { onclick: () => loader.cancel() }, "Cancel");
  const element = h(
    "section.working.stack.tight",
    { tabIndex: -1 },
    h("div.row", h("div.grow", title, figures), cancel),
    bar,
  );
  let first; // the earliest report of this stage, from which the speed is judged

  const describe = ({ stage, progress, done_bytes, total_bytes }) => {
    if (stage !== "downloading") return progress ? percent(progress) : "Starting…";
    if (!total_bytes) return "Starting…";
    const seconds = (performance.now() - first.time) / 1000;
    const speed = seconds > SECONDS_TO_ESTIMATE && (done_bytes - first.done_bytes) / seconds;
    const left = speed > 0 ? `, about ${duration((total_bytes - done_bytes) / speed)} left` : "";
    return `${bytes(done_bytes)} of ${bytes(total_bytes)}${left}`;
  };
  const draw = () => {
    const { change } = loader.state;
    element.hidden = !change;
    if (!change) return void (first = null);
    const verb = change.stage === "waiting" ? "Waiting to download" : capitalized(change.stage);
    const words = `${verb} ${shortName(change.model)}`;
    if (!first || words !== title.textContent) announce(words);
    if (!first || words !== title.textContent || change.total_bytes !== first.total_bytes)
      first = { ...change, time: performance.now() };
    title.textContent = bar.ariaLabel = words;
    figures.textContent = describe(change);
    bar.value = change.progress;
  };
  loader.on("change", draw);
  draw();
  return element;
}
