// Whether the writing is saved, and whether there is a model to write with.

import { byId } from "./lib/dom.js";
import { percent } from "./lib/words.js";
import { model } from "./server/model.js";
import { outbox } from "./server/outbox.js";

function say(element, text) {
  // A live region is read out whenever it is written to, even with the same words.
  if (element.textContent !== text) element.textContent = text;
}

function notice() {
  if (outbox.error || model.state === "unreachable") {
    const cause = outbox.error?.status
      ? `Saving failed: ${outbox.error.message}`
      : "The server cannot be reached.";
    const keeper = outbox.stored ? "this browser keeps it" : "but leave this tab open";
    return `${cause} Go on writing: ${keeper} until it can be saved.`;
  }
  if (model.state === "loading") return "The model is loading. You can write in the meantime.";
  if (model.state === "failed") return `The model could not be loaded. ${model.error}`;
  if (model.state === "none")
    return "No model is loaded. You can write, and start koboldish with --model for replies.";
  return "";
}

function modelLabel() {
  if (model.ready) return model.name;
  if (model.state === "loading")
    return model.progress ? `Loading, ${percent(model.progress)}` : "Loading the model";
  return { unreachable: "Server away", unknown: "" }[model.state] ?? "No model";
}

function draw() {
  say(byId("notice"), notice());
  say(byId("model-name"), modelLabel());
  byId("model").dataset.state = model.state;
  byId("model-name").title = modelLabel();
}

export function showStatus() {
  model.on("change", draw);
  outbox.on("state", draw);
  outbox.on("op", () => say(byId("saved"), "Saving…"));
  outbox.on("state", () => {
    if (outbox.error) say(byId("saved"), "Not saved yet");
    else if (!outbox.batches.length && byId("saved").textContent) say(byId("saved"), "Saved");
  });
}
