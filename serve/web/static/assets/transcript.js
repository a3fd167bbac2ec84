// The record of the commands that were run, kept to a size that a browser lays out quickly.
import { byId, element } from "./page.js";

const MAX_ENTRIES = 100;
const MAX_CHARACTERS = 100_000;
const MAX_PIECES = 2000;
const DRAW_DELAY_MS = 30;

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

export class Entry {
  /** @type {{ stream: string, text: string }[]} */
  #pieces = [];
  #length = 0;
  #cut = false;
  #drawDue = false;
  #output = element("pre", "output");
  #badge = element("span", "badge busy", "running");

  /**
   * @param {string} command
   * @param {string} cwd
   */
  constructor(command, cwd) {
    const heading = element("header", "", element("code", "", command));
    heading.append(element("span", "cwd", cwd), this.#badge);
    append(element("article", "", heading, this.#output));
  }

  /**
   * @param {"stdout" | "stderr" | "stdin" | "error"} stream
   * @param {string} text
   */
  write(stream, text) {
    if (!text) return;
    this.#pieces.push({ stream, text });
    this.#length += text.length;
    this.#trim();
    if (!this.#drawDue) setTimeout(() => this.#draw(), DRAW_DELAY_MS);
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

  #trim() {
    while (this.#length > MAX_CHARACTERS || this.#pieces.length > MAX_PIECES) {
      const oldest = this.#pieces[0];
      if (!oldest) return;
      const excess = this.#pieces.length > MAX_PIECES ? Infinity : this.#length - MAX_CHARACTERS;
      this.#length -= Math.min(excess, oldest.text.length);
      oldest.text = oldest.text.slice(excess);
      if (!oldest.text) this.#pieces.shift();
      this.#cut = true;
    }
  }

  #draw() {
    if (!this.#drawDue) return;
    this.#drawDue = false;
    const spans = this.#pieces.map(({ stream, text }) => element("span", stream, text));
    if (this.#cut) spans.unshift(element("span", "cut", "[earlier output is not shown]\n"));
    following(() => this.#output.replaceChildren(...spans));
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
