// The record of the commands that were run, kept to a size that a browser lays out quickly.
import { Output } from "./output.js";
import { byId, element } from "./page.js";

const MAX_ENTRIES = 100;
const DRAW_DELAY_MS = 30;
/** terminal.css has this number too. */
const BLOCK_LINES = 200;
/** A tab's storage holds about 5 million. */
const MAX_SAVED_CHARACTERS = 2_000_000;
const TRANSCRIPT_ITEM = "esq-transcript";

/**
 * @typedef {object} SavedEntry
 * @property {string} command
 * @property {string} cwd
 * @property {Output} [output]
 * @property {string} [job]
 * @property {string} [outcome]
 * @property {boolean} [succeeded]
 */

const log = byId("transcript", HTMLElement);
/** @type {WeakMap<Element, Entry | string>} what to save for each child of the log */
const records = new WeakMap();

/**
 * Follows the end of the log, unless the reader has scrolled away from it.
 * @param {() => void} change
 */
function following(change) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

/**
 * @param {HTMLElement} node
 * @param {Entry | string} record
 */
function append(node, record) {
  records.set(node, record);
  log.append(node);
  if (log.childElementCount > MAX_ENTRIES) log.firstElementChild?.remove();
  log.scrollTop = log.scrollHeight;
}

/** @param {string} text what happened to the VM between two commands */
export function addNote(text) {
  append(element("p", "note", text), text);
}

/**
 * Groups the lines, so that the browser need not lay out those that are far from view.
 * @param {Output} output
 */
function blocksOf({ pieces, cut }) {
  const mark = cut ? [{ classes: "cut", text: "[earlier output is not shown]\n" }] : [];
  /** @type {HTMLElement[]} */
  const blocks = [];
  let room = 0;
  for (const { classes, text } of [...mark, ...pieces]) {
    for (let start = 0, end = 0; start < text.length; start = end) {
      if (!room) blocks.push(element("div", ""));
      room ||= BLOCK_LINES;
      while (room && end < text.length) {
        end = text.indexOf("\n", end) + 1 || text.length;
        if (text[end - 1] === "\n") room--;
      }
      blocks.at(-1)?.append(element("span", classes, text.slice(start, end)));
    }
  }
  return blocks;
}

/** Its public fields are what is saved. */
export class Entry {
  #drawDue = false;
  #delayMs = DRAW_DELAY_MS;
  #pre = element("pre", "output");
  #badge = element("span", "");

  /** @param {SavedEntry} saved */
  constructor({ command, cwd, output, job = "", outcome = "", succeeded = false }) {
    this.command = command;
    this.cwd = cwd;
    this.output = new Output(output);
    /** The job that may still be running the command. */
    this.job = job;
    this.outcome = outcome;
    this.succeeded = succeeded;

    const heading = element("header", "", element("code", "", command));
    heading.append(element("span", "cwd", cwd), this.#badge);
    this.#pre.append(...blocksOf(this.output));
    this.#drawBadge();
    append(element("article", "", heading, this.#pre), this);
  }

  /** Makes way for a job's output, which comes again from its start. */
  begin() {
    this.output = new Output();
    this.outcome = "";
    this.#pre.replaceChildren();
    this.#drawBadge();
  }

  /**
   * @param {import("./output.js").Stream} stream
   * @param {string} text
   */
  write(stream, text) {
    if (!text) return;
    this.output.write(stream, text);
    if (!this.#drawDue) setTimeout(() => this.#draw(), this.#delayMs);
    this.#drawDue = true;
  }

  /**
   * @param {string} outcome
   * @param {boolean} succeeded
   */
  finish(outcome, succeeded) {
    this.outcome = outcome;
    this.succeeded = succeeded;
    this.#draw();
    this.#drawBadge();
  }

  /** @param {string} reason */
  fail(reason) {
    this.write("error", `${reason}\n`);
    this.finish("failed", false);
  }

  #drawBadge() {
    const tone = this.succeeded ? "good" : "bad";
    this.#badge.className = `badge ${this.outcome ? tone : "busy"}`;
    this.#badge.textContent = this.outcome || "running";
  }

  #draw() {
    if (!this.#drawDue) return;
    this.#drawDue = false;
    const began = performance.now();
    const blocks = blocksOf(this.output);
    const drawn = [...this.#pre.children];
    let same = 0;
    while (drawn[same]?.isEqualNode(blocks[same] ?? null)) same++;
    following(() => {
      drawn.slice(same).forEach((block) => block.remove());
      this.#pre.append(...blocks.slice(same));
    });
    // However slow drawing is, most of the time is left for keys and for messages.
    this.#delayMs = Math.max(DRAW_DELAY_MS, 4 * (performance.now() - began));
  }
}

function save() {
  const texts = [];
  let room = MAX_SAVED_CHARACTERS;
  for (const node of [...log.children].reverse()) {
    const text = JSON.stringify(records.get(node));
    if ((room -= text.length) < 0) break;
    texts.unshift(text);
  }
  sessionStorage.setItem(TRANSCRIPT_ITEM, `[${texts}]`);
}

/** Shows what this tab showed when it last left the page, and returns the last command of that. */
export function restoreTranscript() {
  /** @type {(SavedEntry | string)[]} */
  const saved = JSON.parse(sessionStorage.getItem(TRANSCRIPT_ITEM) ?? "[]");
  let last = null;
  for (const record of saved) {
    if (typeof record === "string") addNote(record);
    else last = new Entry(record);
  }
  addEventListener("pagehide", save);
  // A browser may drop a hidden page without notice.
  document.addEventListener("visibilitychange", save);
  return last;
}

export function transcriptText() {
  const entries = [...log.children].map((entry) => {
    if (entry.matches(".note")) return `# ${entry.textContent}\n`;
    const [command, output, outcome] = ["code", ".output", ".badge"].map(
      (part) => entry.querySelector(part)?.textContent ?? "",
    );
    return `$ ${command}\n${output?.replace(/[^\n]$/, "$&\n")}[${outcome}]\n`;
  });
  return entries.join("\n");
}

/** Leaves a command that still runs. */
export function clearTranscript() {
  log.replaceChildren(...log.querySelectorAll("article:has(.busy)"));
}
