import { h } from "./lib/dom.js";
import { callAdmin } from "./server/http.js";
import { model } from "./server/model.js";
import { outbox } from "./server/outbox.js";
import { ask } from "./ui/dialog.js";

/** Covers the page until the server has gone and come back. */
function showFarewell() {
  const farewell = h(
    "dialog.farewell",
    { ariaLabel: "Stopped" },
    h("h1", "koboldish has stopped"),
    h("p.lede", "Your writing is saved. You can close this tab."),
  );
  document.body.appendChild(farewell).showModal();
  let gone = false;
  model.on("change", () => {
    if (model.state === "unreachable") gone = true;
    else if (gone) farewell.remove();
  });
}

export async function quit() {
  const warning = h("p", "The model stops, for this page and for every program that uses it.");
  if ((await ask("Quit?", warning, { cancel: "Cancel", quit: "Quit koboldish" })) !== "quit")
    return;
  if (!(await outbox.flush())) throw outbox.error;
  await callAdmin("POST", "/quit", {});
  showFarewell();
}
