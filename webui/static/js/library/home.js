// The first screen: a blank page in any mode, or a scenario to step into.

import { h, icon, randomId } from "../lib/dom.js";
import { ago, unmarked } from "../lib/words.js";
import { catalog } from "../server/catalog.js";
import { call } from "../server/http.js";
import { MODES } from "../story/modes.js";
import { avatar } from "../ui/avatar.js";
import { ask } from "../ui/dialog.js";
import { shelf } from "../ui/sections.js";
import { addressOf, displayName, go } from "./kinds.js";
import { importButton } from "./transfer.js";

const RECENT_SHOWN = 3;

/** Resolves to the ids of the cast, or to null if the person thinks better of it. */
async function chooseCast() {
  const characters = catalog.list("characters");
  const boxes = characters.map(({ id }) => h("input", { type: "checkbox", value: id }));
  const rows = characters.map((summary, index) =>
    h(
      "label.check",
      boxes[index],
      avatar(displayName(summary), summary.avatar),
      displayName(summary),
    ),
  );
  const newcomer = h("input.input");
  const body = [
    rows.length > 0 && h("div.stack.tight", rows),
    h("label.field", rows.length ? "Or someone new, named" : "Their name", newcomer),
  ];
  if ((await ask("Who is there?", body, { cancel: "Cancel", begin: "Begin" })) !== "begin")
    return null;
  const cast = boxes.filter((box) => box.checked).map((box) => box.value);
  const name = newcomer.value.trim();
  return name ? [...cast, (await catalog.create("characters", { name })).id] : cast;
}

export async function beginChat(characters) {
  const name = characters.map((id) => catalog.find("characters", id).name).join(", ");
  go(await catalog.create("stories", { mode: "chat", name, characters }));
}

async function begin(mode) {
  if (mode !== "chat") return go(await catalog.create("stories", { mode }));
  const cast = await chooseCast();
  if (cast) await beginChat(cast);
}

function modeCard([mode, { label, blurb }]) {
  return h(
    "button.card",
    { onclick: () => begin(mode) },
    icon(mode),
    h("span.name", label),
    h("span.hint", blurb),
  );
}

function scenarioCard({ id, name, mode, blurb }) {
  const onclick = async () =>
    go(await catalog.change("POST", `/scenarios/${id}`, { id: randomId() }));
  return h(
    "button.card",
    { onclick },
    h("span.eyebrow", MODES[mode].label),
    h("span.name", name),
    h("span.blurb", blurb),
  );
}

function recentCard(summary) {
  const parts = [
    h("span.hint", ago(summary.updated)),
    h("span.name.clip", displayName(summary)),
    h("span.blurb.brief", unmarked(summary.preview)),
  ];
  return h("a.card", { href: addressOf(summary) }, parts);
}

export async function homeView(signal) {
  const [{ scenarios }] = await Promise.all([
    call("GET", "/scenarios", undefined, signal),
    catalog.refresh(),
  ]);
  const recent = catalog.list("stories").slice(0, RECENT_SHOWN);
  const sheet = h(
    "div.sheet.stack",
    h(
      "header.stack.tight.welcome",
      h("h1", "What shall we write?"),
      h("p.lede", "Your words stay on your own machine."),
    ),
    shelf("A blank page", h("div.cards.modes", Object.entries(MODES).map(modeCard))),
    recent.length > 0 && shelf("Where you left off", h("div.cards", recent.map(recentCard))),
    shelf("A place to start", h("div.cards", scenarios.map(scenarioCard))),
    h(
      "div.dropzone.row.wrap",
      h(
        "p",
        "Drop a character card, lorebook, chat, Kobold save or text file anywhere on this page.",
      ),
      importButton(),
    ),
  );
  return { content: h("div.scroll", sheet) };
}
