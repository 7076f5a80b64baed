// What can be done with any document: export it, delete it and bring it back.

import { h } from "../lib/dom.js";
import { catalog } from "../server/catalog.js";
import { toast } from "../ui/toast.js";
import { displayName, go, KINDS } from "./kinds.js";
import { download } from "./transfer.js";

export const restore = ({ kind, id }) => catalog.change("POST", `/${kind}/${id}/restore`, {});

async function moveToTrash(doc) {
  const summary = await catalog.change("DELETE", doc.path);
  location.hash = doc.kind === "stories" ? "#/" : `#/${doc.kind}`;
  toast(`“${displayName(summary)}” is in the trash.`, {
    label: "Undo",
    run: () => restore(doc).then(go),
  });
}

export function documentMenu(doc) {
  const exports = Object.entries(KINDS[doc.kind].exports).map(([format, label]) => ({
    icon: "export",
    label: `Export as ${label}`,
    run: () => download(`${doc.path}/export?format=${format}`),
  }));
  return [...exports, { icon: "delete", label: "Move to trash", run: () => moveToTrash(doc) }];
}

/** A banner that shows while the document is in the trash. */
export function trashNotice(doc) {
  const onclick = () => restore(doc).then(() => doc.load());
  const notice = h(
    "p.banner.row",
    `This ${KINDS[doc.kind].one} is in the trash.`,
    h("button.outline", { onclick }, "Restore"),
  );
  const draw = () => (notice.hidden = !doc.trashed);
  doc.on("change", draw);
  draw();
  return notice;
}
