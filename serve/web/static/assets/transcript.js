// The record of the commands that were run, kept to a size that a browser lays out quickly.
import { Output } from "./output.js";
import { byId, element } from "./page.js";

const MAX_ENTRIES = 100;
const DRAW_DELAY_MS = 30;
/** terminal.css has this number too. */
const BLOCK_LINES = 200;

const log = byId("transcript", HTMLElement);

/**
 * Follows the end of the log, unless the reader has scrolled away from it.
 * @param {() => void} change
 */
function following(change) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

/** @param {HTMLElement} entry */
function append(entry) {
  log.append(entry);
  if (log.childElementCount > MAX_ENTRIES) log.firstElementChild?.remove();
  log.scrollTop = log.scrollHeight;
}

/** @param {string} text what happened to the VM between two commands */
export function addNote(text) {
  append(element("p", "note", text));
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

export class Entry {
  #output = new Output();
  #drawDue = false;
  #delayMs = DRAW_DELAY_MS;
  #pre = element("pre", "output");
  #badge = element("span", "badge busy", "running");

  /**
   * @param {string} command
   * @param {string} cwd
   */
  constructor(command, cwd) {
    const heading = element("header", "", element("code", "", command));
    heading.append(element("span", "cwd", cwd), this.#badge);
    append(element("article", "", heading, this.#pre));
  }

  /**
   * @param {import("./output.js").Stream} stream
   * @param {string} text
   */
  write(stream, text) {
    if (!text) return;
    this.#output.write(stream, text);
    if (!this.#drawDue) setTimeout(() => this.#draw(), this.#delayMs);
    this.#drawDue = true;
  }

  /**
   * @param {string} outcome
   * @param {boolean} succeeded
   */
  finish(outcome, succeeded) {
    this.#draw();
    this.#badge.className = `badge ${succeeded ? "good" : "bad"}`;
    this.#badge.textContent = outcome;
  }

  #draw() {
    if (!this.#drawDue) return;
    this.#drawDue = false;
    const began = performance.now();
    const blocks = blocksOf(this.#output);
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
