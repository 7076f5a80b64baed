// The lorebook editor: a list of folded entries, each built when it is opened.

import { fill, h, icon } from "../lib/dom.js";
import { fields, fold } from "../ui/fields.js";
import { toast } from "../ui/toast.js";
import { editorView } from "./editor.js";
import { ESSENTIALS, NEW_ENTRY, SECTIONS } from "./lore-fields.js";

function entryRow(doc, index) {
  const entry = () => doc.fields.entries[index];
  const source = {
    bind: (name) => ({
      get: () => entry()[name],
      set: (value) =>
        doc.set("entries", doc.fields.entries.with(index, { ...entry(), [name]: value })),
    }),
  };
  const remove = () => {
    const removed = entry();
    doc.set("entries", doc.fields.entries.toSpliced(index, 1));
    toast("Entry deleted.", {
      label: "Undo",
      run: () => doc.set("entries", doc.fields.entries.toSpliced(index, 0, removed)),
    });
  };
  const [title, trigger] = [h("span.clip"), h("span.hint.grow.clip")];
  const element = fold([title, trigger], () => [
    fields(source, ESSENTIALS),
    h(
      "div.nested",
      Object.entries(SECTIONS).map(([name, specs]) => fold(name, () => fields(source, specs))),
    ),
    h("div", h("button.outline", { onclick: remove }, icon("delete"), "Delete entry")),
  ]);
  let drawn;
  const draw = () => {
    if (drawn === entry()) return;
    const { name, keys, enabled, constant } = (drawn = entry());
    title.textContent = name || keys[0] || "New entry";
    trigger.textContent = !enabled ? "off" : constant ? "always" : keys.join(", ");
  };
  const mentions = (words) =>
    [entry().name, entry().content, ...entry().keys].join("\n").toLowerCase().includes(words);
  return { element, draw, mentions };
}

function entryList(doc) {
  const list = h("div");
  let rows = [];
  const applyFilter = () => {
    for (const row of rows) row.element.hidden = !row.mentions(filter.value.trim().toLowerCase());
  };
  const filter = h("input.input.grow", {
    type: "search",
    ariaLabel: "Find an entry",
    placeholder: "Find an entry",
    oninput: applyFilter,
  });
  const draw = () => {
    if (rows.length !== doc.fields.entries.length) {
      const hadFocus = list.contains(document.activeElement);
      rows = doc.fields.entries.map((_, index) => entryRow(doc, index));
      fill(
        list,
        rows.map((row) => row.element),
      );
      applyFilter();
      if (hadFocus) filter.focus();
    }
    for (const row of rows) row.draw();
  };
  const add = () => {
    filter.value = "";
    doc.set("entries", [...doc.fields.entries, NEW_ENTRY]);
    const { element } = rows.at(-1);
    element.addEventListener("toggle", () => element.querySelector("input").focus(), {
      once: true,
    });
    element.open = true;
  };
  doc.on("change", draw);
  draw();
  return [
    h("div.row", filter, h("button.primary", { onclick: add }, icon("add"), "New entry")),
    list,
  ];
}

export function lorebookView(signal, id) {
  return editorView(signal, "lorebooks", id, (doc) => [
    fields(doc, { name: { label: "Name" } }),
    entryList(doc),
  ]);
}
