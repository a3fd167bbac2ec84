// The policy as text, with line numbers, and the line that the server refused marked.
import { byId, element, notify } from "./page.js";
import { mergeRules } from "./rules.js";

const box = byId("policy", HTMLTextAreaElement);
const lines = byId("lines", HTMLElement);
const state = byId("policy-state", HTMLElement);
const notice = byId("policy-notice", HTMLElement);
const applyButton = byId("apply", HTMLButtonElement);
const discardButton = byId("discard", HTMLButtonElement);

/** The policy in force, and the one that the text in the box started from. */
let active = "";
let base = "";

/**
 * Where each member and item of valid JSON starts, by a path such as allow[1].origin, and by its
 * position, as in allow[1]#1.
 * @param {string} text
 */
function offsetsByPath(text) {
  /** @type {Map<string, number>} */
  const offsets = new Map();
  /** @type {{ path: string, isList: boolean, count: number }[]} */
  const open = [];
  let path = "";
  let previous = "";
  for (const { 0: piece, index } of text.matchAll(/"(?:[^"\\]|\\.)*"|[[\]{},:]|[^\s"[\]{},:]+/g)) {
    const parent = open.at(-1);
    if (parent && "[{,".includes(previous)) {
      const step = parent.isList ? `[${parent.count}]` : `.${piece.slice(1, -1)}`;
      path = (parent.path + step).replace(/^\./, "");
      offsets.set(path, index).set(`${parent.path}#${++parent.count}`, index);
    }
    if (piece === "{" || piece === "[") open.push({ path, isList: piece === "[", count: 0 });
    if (piece === "}" || piece === "]") open.pop();
    previous = piece;
  }
  return offsets;
}

/**
 * A message names a line, or opens with a path, as in "allow[1]: credential: header must be".
 * @param {string} message
 * @returns {number} the line, counted from 1, or 0
 */
function lineOfError(message) {
  const stated = /\bline (\d+)/.exec(message);
  if (stated) return Number(stated[1]);
  const offsets = offsetsByPath(box.value);
  let path = "";
  for (const [word] of message.matchAll(/(?<=^|: )[\w[\]]+/g)) {
    const longer = path ? `${path}.${word}` : word;
    if (offsets.has(longer)) path = longer;
  }
  const position = /unknown key in position (\d+)/.exec(message);
  if (position) path += `#${position[1]}`;
  return path ? box.value.slice(0, offsets.get(path)).split("\n").length : 0;
}

/** The lines behind the box give it its height, its numbers and its highlight. */
function draw() {
  lines.replaceChildren(...box.value.split("\n").map((line) => element("div", "", line)));
  box.ariaInvalid = null;
  notify(notice, null);
  drawState();
}

function drawState() {
  const edited = box.value !== base;
  applyButton.disabled = discardButton.disabled = !edited;
  if (!edited) state.textContent = "In force";
  else state.textContent = base === active ? "Edited" : "Edited, and changed elsewhere";
}

function discard() {
  box.value = base = active;
  draw();
}

/** Brings into the edit what has changed since it began, which applying it would else undo. */
export function catchUp() {
  const merged = base === active ? null : mergeRules(box.value, base, active);
  if (merged) {
    box.value = merged;
    base = active;
    draw();
  }
  return box.value;
}

/**
 * Follows the server, but never overwrites an edit other than the one that was just applied.
 * @param {object} policy
 * @param {string} [appliedText]
 */
export function showPolicy(policy, appliedText) {
  active = JSON.stringify(policy, null, 2);
  if (box.value === appliedText || (box.value === base && base !== active)) discard();
  else drawState();
}

/** @param {unknown} error */
export function showError(error) {
  draw();
  notify(notice, error);
  box.ariaInvalid = "true";
  const line = lines.children[lineOfError(error instanceof Error ? error.message : "") - 1];
  line?.classList.add("refused");
  line?.scrollIntoView({ block: "nearest" });
}

box.addEventListener("input", draw);
box.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) applyButton.click();
});
discardButton.addEventListener("click", discard);
