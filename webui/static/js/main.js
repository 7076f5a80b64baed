import { byId } from "./lib/dom.js";
import { startSidebar } from "./library/sidebar.js";
import { importWhatIsDropped } from "./library/transfer.js";
import { navigate } from "./router.js";
import { catalog } from "./server/catalog.js";
import { model } from "./server/model.js";
import { outbox } from "./server/outbox.js";
import { showStatus } from "./status.js";
import { showShortcuts } from "./story/commands.js";
import { chooseAppearance } from "./ui/appearance.js";
import { libraryDrawer } from "./ui/drawers.js";
import { toast } from "./ui/toast.js";

// A click whose request fails ends up here, so no handler needs to report its own.
addEventListener(
  "unhandledrejection",
  ({ reason }) => reason.name === "AbortError" || toast(reason.message),
);

byId("appearance").onclick = chooseAppearance;
byId("shortcuts").onclick = showShortcuts;
byId("skip").onclick = () =>
  (byId("view").querySelector(".composer textarea, .manuscript textarea") ?? byId("view")).focus();
libraryDrawer.restore();
importWhatIsDropped();
showStatus();
startSidebar();
model.check();
outbox.start();
catalog.follow();

addEventListener("hashchange", navigate);
await catalog.refresh().catch(() => {}); // the view says what is wrong
navigate();
