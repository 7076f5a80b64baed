// A walk through the folders of the server's machine, which may not be this one.

import { announce, fill, h, icon, tool } from "../lib/dom.js";
import { recall, remember } from "../lib/storage.js";
import { count } from "../lib/words.js";
import { callAdmin } from "../server/http.js";
import { ask } from "../ui/dialog.js";
import { entryList, entryRow } from "./entries.js";

const read = (path) =>
  callAdmin("GET", `/models/folder${path ? `?path=${encodeURIComponent(path)}` : ""}`);

/** Resolves to the model that was chosen, or to null. */
export async function browseFolders() {
  // The folder of last time may have gone since.
  let here = await read(recall("model-folder")).catch(() => read());
  let chosen = null;
  const choose = (model) => {
    chosen = model;
    contents.closest("dialog").close();
  };
  const enter = async (path) => {
    try {
      here = await read(path);
    } catch (error) {
      return void fill(fault, error.message);
    }
    remember("model-folder", here.path);
    draw();
    contents.focus();
    announce(`${count(here.models.length, "model")}, ${count(here.folders.length, "folder")}`);
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    enter(address.value);
  };
  const address = h("input.input.grow", { ariaLabel: "Folder", spellcheck: false, onkeydown });
  const up = tool("send", "Up one folder", () => enter(here.parent));
  const fault = h("p.fault", { role: "alert" });
  const contents = h("div.folder", { tabIndex: -1, autofocus: true });
  const folderRow = ({ name, path }) =>
    h("li", h("button", { onclick: () => enter(path) }, icon("folder"), h("span.clip", name)));
  const draw = () => {
    const { path, parent, models, folders } = here;
    address.value = path;
    up.disabled = parent === null;
    fill(fault);
    fill(
      contents,
      models.length > 0 && entryList(models.map((entry) => entryRow(entry, choose))),
      folders.length > 0 && h("ul.plain.menu", folders.map(folderRow)),
      models.length + folders.length === 0 && h("p.hint", "No folders or GGUF files here."),
    ).scrollTop = 0;
  };
  const places = here.places.map(({ name, path }) =>
    h("button.outline", { onclick: () => enter(path) }, name),
  );
  draw();
  const body = h("div.stack.tight", h("div.row.wrap", places), h("div.row", up, address), fault);
  await ask("Find a model file", [body, contents], { cancel: "Cancel" });
  return chosen;
}
