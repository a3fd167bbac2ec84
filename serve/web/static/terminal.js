// The page at /: views of one sandbox, with its checkpoints beside them.
import { openChanges, setMounts } from "./assets/changes.js";
import { startCheckpoints } from "./assets/checkpoints.js";
import { openCommands, resumeCommands } from "./assets/commands.js";
import { byId, notify, watchHealth } from "./assets/page.js";
import { openShell } from "./assets/shell.js";

/**
 * What opens each view, by the id of its panel. If that fails, the page says why and goes back to
 * the commands, which need neither the key nor a download.
 * @type {Record<string, () => void | Promise<void>>}
 */
const views = { commands: openCommands, shell: openShell, diff: openChanges };

const VIEW_ITEM = "esq-view";

const notice = byId("view-notice", HTMLElement);
const tabs = document.querySelectorAll("[role=tab]");

/** @param {string} name */
async function show(name) {
  for (const tab of tabs) {
    tab.ariaSelected = String(tab.getAttribute("aria-controls") === name);
  }
  for (const part of document.querySelectorAll("[data-view]")) {
    part.toggleAttribute("hidden", part.getAttribute("data-view") !== name);
  }
  sessionStorage.setItem(VIEW_ITEM, name);
  notify(notice, null);
  try {
    await views[name]?.();
  } catch (error) {
    await show("commands");
    notify(notice, error, `The ${name} is not available`);
  }
}

for (const tab of tabs) {
  tab.addEventListener("click", () => show(tab.getAttribute("aria-controls") ?? ""));
}
byId("refresh", HTMLElement).addEventListener("click", () => show("diff"));
watchHealth((health) => {
  setMounts(health.mounts);
  byId("proxy-link", HTMLElement).hidden = !health.proxyEnabled;
  byId("cwd", HTMLInputElement).placeholder = health.defaultCwd;
});
// A page that the browser has kept for its Back button has lost its connections.
addEventListener("pageshow", (event) => event.persisted && location.reload());
startCheckpoints();
resumeCommands();
show(sessionStorage.getItem(VIEW_ITEM) === "shell" ? "shell" : "commands");
