// The tree of checkpoints, with a button to take one and one to return to each.
import { api, byId, element, formatTime, notify, onSubmit, poll } from "./page.js";
import { addNote } from "./transcript.js";

/** @typedef {{ tag: string, parent: string | null, createdAt: string, bytes: number }} Checkpoint */
/** @typedef {{ checkpoints: Checkpoint[], current: string | null }} Listing */

const REVERT = "/page/revert";

const tree = byId("tree", HTMLElement);
const tagBox = byId("tag", HTMLInputElement);
const takeButton = byId("take", HTMLButtonElement);
const notice = byId("checkpoint-notice", HTMLElement);
const dialog = byId("confirm", HTMLDialogElement);

let shown = "";
let unavailable = false;

/** @param {number} bytes */
function formatSize(bytes) {
  const power = Math.max(1, Math.min(Math.floor(Math.log2(bytes) / 10), 3));
  const amount = bytes / 1024 ** power;
  return `${amount.toFixed(amount < 10 ? 1 : 0)} ${["", "KiB", "MiB", "GiB"][power]}`;
}

/**
 * @param {Checkpoint} checkpoint
 * @param {boolean} isCurrent
 */
function item({ tag, createdAt, bytes }, isCurrent) {
  const revert = element("button", "quiet", "Revert");
  revert.ariaLabel = `Revert to ${tag}`;
  revert.addEventListener("click", () => confirmRevert(tag));
  const details = element("small", "", `${formatTime(createdAt)} · ${formatSize(bytes)}`);
  const row = element("li", "checkpoint", element("div", "", element("b", "", tag), details));
  row.append(revert);
  if (isCurrent) row.ariaCurrent = "true";
  return row;
}

/**
 * A checkpoint's newest child continues its line, and older ones branch off, so that a long
 * history stays flat.
 * @param {Listing} listing
 */
function draw({ checkpoints, current }) {
  const tags = new Set(checkpoints.map(({ tag }) => tag));
  const children = Map.groupBy(checkpoints, ({ parent }) =>
    parent !== null && tags.has(parent) ? parent : null,
  );

  /** @param {Checkpoint[]} siblings @returns {HTMLElement[]} */
  function line(siblings) {
    const rows = [];
    for (let last; (last = siblings.at(-1)); siblings = children.get(last.tag) ?? []) {
      for (const older of siblings.slice(0, -1)) {
        rows.push(element("li", "branch", element("ol", "", ...line([older]))));
      }
      rows.push(item(last, last.tag === current));
    }
    return rows;
  }

  tree.replaceChildren(...line(children.get(null) ?? []));
  tree.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  let number = checkpoints.length + 1;
  while (tags.has(`step-${number}`)) number++;
  tagBox.placeholder = `step-${number}`;
}

async function refresh() {
  try {
    /** @type {Listing} */
    const listing = await api("GET", "/page/checkpoints");
    if (JSON.stringify(listing) !== shown) draw(listing);
    shown = JSON.stringify(listing);
    if (unavailable) notify(notice, null);
    unavailable = false;
  } catch (error) {
    notify(notice, error);
    unavailable = true;
  }
  takeButton.disabled = unavailable || tree.inert;
}

/**
 * @param {string} path
 * @param {string} tag
 */
async function change(path, tag) {
  tree.inert = takeButton.disabled = true;
  notify(notice, null);
  try {
    await api("POST", path, { tag });
    if (path === REVERT) addNote(`Reverted to ${tag}`);
    else tagBox.value = "";
    if (path === REVERT) dispatchEvent(new Event("reverted"));
  } catch (error) {
    notify(notice, error);
  }
  tree.inert = false;
  await refresh();
}

/** @param {string} tag */
function confirmRevert(tag) {
  byId("confirm-title", HTMLElement).textContent = `Revert to ${tag}?`;
  dialog.returnValue = "";
  dialog.onclose = () => dialog.returnValue && change(REVERT, tag);
  dialog.showModal();
}

export function startCheckpoints() {
  onSubmit(byId("checkpoint-form", HTMLFormElement), () =>
    change("/page/checkpoints", tagBox.value.trim() || tagBox.placeholder),
  );
  poll(2000, refresh);
}
