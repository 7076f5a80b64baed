import { h } from "../lib/dom.js";
import { toast } from "./toast.js";

export async function copy(text) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // There is no clipboard API on plain HTTP, which is how a phone reaches the server.
    const holder = document.body.appendChild(h("textarea.unseen", { value: text, readOnly: true }));
    holder.select();
    document.execCommand("copy");
    holder.remove();
  }
  toast("Copied.");
}
