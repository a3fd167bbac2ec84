// What the guest has changed in its copy-on-write mounts. Applying it is left to the command line.
import { api, byId, element } from "./page.js";

/** @typedef {{ path: string, status: string, held?: string, conflict?: boolean }} Change */
/** @typedef {{ hostPath: string, changes: Change[], patch: string, truncated: boolean }} Diff */

const MAX_FILES = 500;
const MAX_LINES = 20_000;

/** @type {Record<string, string>} */
const LINE_KINDS = { "@": "range", "+": "added", "-": "removed" };

/** @param {Change} change */
function fileRow({ path, status, held, conflict }) {
  const row = element("li", "", element("b", "", status), path);
  if (held) row.append(element("span", "badge", held === "runsCode" ? "can run code" : held));
  if (conflict) row.append(element("span", "badge bad", "changed on the host too"));
  return row;
}

/** @param {string[]} lines */
function colour(lines) {
  let inHunk = false;
  return lines.map((line) => {
    if (/^[@d]/.test(line)) inHunk = line.startsWith("@");
    return element("div", inHunk ? (LINE_KINDS[line.charAt(0)] ?? "") : "heading", line);
  });
}

/** @param {Diff} diff */
function describe({ hostPath, changes, patch, truncated }) {
  const lines = patch.split("\n");
  const isCut = truncated || lines.length > MAX_LINES || changes.length > MAX_FILES;
  return element(
    "article",
    "",
    element("p", "note", `${changes.length} changed in ${hostPath}. To keep them, run esq apply.`),
    element("ul", "", ...changes.slice(0, MAX_FILES).map(fileRow)),
    element("pre", "", ...colour(lines.slice(0, MAX_LINES))),
    isCut ? element("p", "note", "There is more. esq diff shows all of it.") : "",
  );
}

/** @type {string[]} */
let names = [];

/** @param {{ name: string, copyOnWrite?: boolean }[]} mounts */
export function setMounts(mounts) {
  names = mounts.filter((mount) => mount.copyOnWrite).map((mount) => mount.name);
  byId("diff-tab", HTMLElement).hidden = !names.length;
}

export async function openChanges() {
  /** @type {Diff[]} */
  const diffs = await Promise.all(names.map((mount) => api("POST", "/page/diff", { mount })));
  const changed = diffs.filter(({ changes }) => changes.length);
  byId("diffs", HTMLElement).replaceChildren(...changed.map(describe));
}
