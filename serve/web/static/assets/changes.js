// What the guest has changed in its copy-on-write mounts. Applying it is left to the command line.
import { api, byId, element, notify } from "./page.js";

/**
 * @typedef {object} Change
 * @property {string} path
 * @property {string} status
 * @property {string} [held]
 * @property {boolean} [conflict]
 * @property {boolean} [merged]
 */
/** @typedef {{ count: number, paths: string[], morePaths?: boolean }} Ignored */
/**
 * @typedef {object} Diff
 * @property {string} hostPath
 * @property {Change[]} changes
 * @property {Ignored} [ignored]
 * @property {string} patch
 * @property {boolean} truncated
 */

const MAX_FILES = 500;
const MAX_LINES = 20_000;

/** @type {Record<string, string>} */
const LINE_KINDS = { "@": "range", "+": "added", "-": "removed" };

const view = byId("diffs", HTMLElement);

/** @type {string[]} */
let names = [];
let foldIgnored = true;
/** Counts the requests, so that a reply that a later one has overtaken is dropped. */
let requests = 0;
let shown = "";

/** @param {Change} change */
function fileRow({ path, status, held, conflict, merged }) {
  const row = element("li", "", element("b", "", status), path);
  if (held) row.append(element("span", "badge", held === "runsCode" ? "can run code" : held));
  if (conflict) row.append(element("span", "badge bad", "changed on the host too"));
  if (merged) row.append(element("span", "badge", "merged with the host's edits"));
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

/** @param {Ignored} ignored */
function ignoredLine({ count, paths, morePaths }) {
  const files = `${count} ${count === 1 ? "file" : "files"} that git ignores`;
  const places = [...paths, ...(morePaths ? ["and more"] : [])].join(", ");
  const show = element("button", "quiet", "Show");
  show.addEventListener("click", () => {
    foldIgnored = false;
    reload(true);
  });
  return element("p", "note", `Not shown: ${files} (${places}). `, show);
}

/** @param {Diff} diff */
function describe({ hostPath, changes, ignored, patch, truncated }) {
  const lines = patch.split("\n");
  const isCut = truncated || lines.length > MAX_LINES || changes.length > MAX_FILES;
  const count = changes.length + (ignored?.count ?? 0);
  return element(
    "article",
    "",
    element("p", "note", `${count} changed in ${hostPath}. To keep them, run esq apply.`),
    ignored ? ignoredLine(ignored) : "",
    element("ul", "", ...changes.slice(0, MAX_FILES).map(fileRow)),
    element("pre", "", ...colour(lines.slice(0, MAX_LINES))),
    isCut ? element("p", "note", "There is more. esq diff shows all of it.") : "",
  );
}

/** @param {{ name: string, copyOnWrite?: boolean }[]} mounts */
export function setMounts(mounts) {
  names = mounts.filter((mount) => mount.copyOnWrite).map((mount) => mount.name);
  byId("diff-tab", HTMLElement).hidden = !names.length;
}

/** @param {boolean} isStale whether what is shown must go at once */
async function load(isStale) {
  const request = ++requests;
  if (isStale) {
    shown = "";
    view.replaceChildren(element("p", "note", "Looking for changes…"));
  }
  /** @type {Diff[]} */
  const diffs = await Promise.all(
    names.map((mount) => api("POST", "/page/diff", { mount, foldIgnored })),
  ).catch((/** @type {unknown} */ error) => {
    if (request === requests) throw error;
    return [];
  });
  // Drawing the same again would lose the reader's selection.
  if (request !== requests || JSON.stringify(diffs) === shown) return;
  shown = JSON.stringify(diffs);
  const changed = diffs.filter(({ changes, ignored }) => changes.length || ignored);
  view.replaceChildren(...changed.map(describe));
}

/** @param {boolean} isStale */
async function reload(isStale) {
  if (byId("diff", HTMLElement).hidden) return;
  try {
    await load(isStale);
  } catch (error) {
    const notice = element("p", "notice");
    notify(notice, error, "The diff is not available");
    shown = "";
    view.replaceChildren(notice);
  }
}

export function openChanges() {
  foldIgnored = true;
  return load(true);
}

addEventListener("reverted", () => reload(true));
// Whoever comes back from a terminal may have reverted or applied there.
addEventListener("focus", () => reload(false));
