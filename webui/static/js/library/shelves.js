// The lists of characters, personas and lorebooks, and the trash.

import { fill, h, icon, keepingFocus } from "../lib/dom.js";
import { capitalized, count } from "../lib/words.js";
import { catalog } from "../server/catalog.js";
import { avatar } from "../ui/avatar.js";
import { ask } from "../ui/dialog.js";
import { restore } from "./actions.js";
import { addressOf, displayName, go, KINDS } from "./kinds.js";
import { importButton } from "./transfer.js";

/** A titled page whose `content()` follows the catalog. */
async function listView(signal, title, lede, content) {
  await catalog.refresh();
  const body = h("div.stack", { tabIndex: -1 }, content());
  catalog.on("change", () => keepingFocus(body, () => fill(body, content())), signal);
  const header = h("header.stack.tight", h("h1", title), h("p.lede", lede));
  return { title, content: h("div.scroll", h("div.sheet.stack", header, body)) };
}

function card(summary) {
  const name = displayName(summary);
  const picture = summary.kind === "lorebooks" ? icon("lorebooks") : avatar(name, summary.avatar);
  return h(
    "a.card",
    { href: addressOf(summary) },
    picture,
    h("span.name", name),
    h("span.blurb.brief", summary.preview),
  );
}

export function shelfView(signal, kind) {
  const { one, lede } = KINDS[kind];
  const create = h(
    "button.primary",
    { onclick: () => catalog.create(kind, {}).then(go) },
    icon("add"),
    `New ${one}`,
  );
  return listView(signal, capitalized(kind), lede, () => [
    h("div.row", create, kind !== "personas" && importButton()),
    h("div.cards", catalog.list(kind).map(card)),
  ]);
}

async function emptyTrash(amount) {
  const warning = h("p", `${count(amount, "item")} will be deleted for good.`);
  const choice = await ask("Empty the trash?", warning, {
    cancel: "Cancel",
    empty: "Empty the trash",
  });
  if (choice === "empty") await catalog.change("DELETE", "/trash");
}

export function trashView(signal) {
  const row = (summary) => {
    const name = displayName(summary);
    const button = h(
      "button.outline",
      { ariaLabel: `Restore ${name}`, onclick: () => restore(summary) },
      "Restore",
    );
    return h(
      "li.row",
      h("a.grow.clip", { href: addressOf(summary) }, name),
      h("span.hint", KINDS[summary.kind].one),
      button,
    );
  };
  return listView(signal, "Trash", "What you delete waits here until you empty it.", () => {
    const trashed = catalog.documents.filter((summary) => summary.trashed);
    if (!trashed.length) return h("p.hint", "The trash is empty.");
    return [
      h("ul.plain.stack.tight", trashed.map(row)),
      h(
        "div",
        h(
          "button.outline",
          { onclick: () => emptyTrash(trashed.length) },
          icon("delete"),
          "Empty the trash",
        ),
      ),
    ];
  });
}
