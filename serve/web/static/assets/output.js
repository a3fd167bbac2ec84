// The end of a command's output, as a terminal would leave it: coloured, with progress overwritten.

const MAX_CHARACTERS = 100_000;
const MAX_PIECES = 10_000;

/* eslint-disable no-control-regex -- these describe control characters */
/** A control sequence, a string such as a title, a short escape, or a control character. */
const CONTROL =
  /(\x1b\[[0-?]{0,99}[ -/]?[@-~]|\x1b[\]P_^][^\x07\x1b\n]{0,4000}(?:\x07|\x1b\\)|\x1b[ -/]?[0-~]|[\0-\b\v-\x1f\x7f])/;
/** The start of one, whose rest may be in the next chunk. */
const UNFINISHED = /\x1b(?:\[[0-?]{0,99}[ -/]?|[\]P_^][^\x07\x1b\n]{0,4000}\x1b?|[ -/])?$/;
const STYLE = /^\x1b\[([\d;:]*)m$/;
const TO_LINE_START = /^(?:\r|\x1b\[[01]?G)$/;
const ERASE_TO_END = /^\x1b\[0?K$/;
/* eslint-enable no-control-regex */

/** Black, white and backgrounds are left out, so that no text can be hidden in either theme. */
const COLOURS = ["", "red", "green", "yellow", "blue", "magenta", "cyan", ""];

/** @typedef {"stdout" | "stderr" | "stdin" | "error"} Stream */
/** @typedef {{ classes: string, text: string }} Piece */
/** @typedef {{ colour: string, bold: boolean, unfinished: string }} Pen */

/**
 * @param {Pen} pen
 * @param {string} parameters
 */
function restyle(pen, parameters) {
  const codes = parameters.split(";").map((code) => Number(code));
  for (let code; (code = codes.shift()) !== undefined;) {
    if (code === 0 || code === 38 || code === 39) pen.colour = "";
    if (code === 0 || code === 1 || code === 22) pen.bold = code === 1;
    if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) {
      pen.colour = COLOURS[code % 10] ?? "";
    }
    // The numbers of a colour from a larger palette follow, and are no codes.
    if (code === 38 || code === 48 || code === 58) codes.splice(0, codes[0] === 2 ? 4 : 2);
  }
}

export class Output {
  /** @type {Partial<Record<Stream, Pen>>} */
  #pens = {};
  #length;
  /** The next text replaces the last line. */
  #atLineStart = false;

  /** @param {{ pieces: Piece[], cut: boolean }} [saved] */
  constructor(saved) {
    this.pieces = saved?.pieces ?? [];
    this.cut = saved?.cut ?? false;
    this.#length = this.pieces.reduce((sum, { text }) => sum + text.length, 0);
  }

  /**
   * @param {Stream} stream
   * @param {string} chunk
   */
  write(stream, chunk) {
    const pen = (this.#pens[stream] ??= { colour: "", bold: false, unfinished: "" });
    const text = pen.unfinished + chunk;
    pen.unfinished = UNFINISHED.exec(text)?.[0] ?? "";
    const parts = text.slice(0, text.length - pen.unfinished.length).split(CONTROL);
    parts.forEach((part, index) => {
      if (index % 2) this.#obey(pen, part);
      else if (part) this.#add(`${stream} ${pen.colour} ${pen.bold ? "bold" : ""}`.trim(), part);
    });
    this.#trim();
  }

  /**
   * @param {Pen} pen
   * @param {string} control
   */
  #obey(pen, control) {
    const style = STYLE.exec(control);
    if (style) restyle(pen, style[1] ?? "");
    else if (TO_LINE_START.test(control)) this.#atLineStart = true;
    else if (control === "\b") this.#erase(1);
    else if (control === "\x1b[2K" || (this.#atLineStart && ERASE_TO_END.test(control))) {
      this.#erase(Infinity);
    }
  }

  /**
   * @param {string} classes
   * @param {string} text
   */
  #add(classes, text) {
    if (this.#atLineStart && !text.startsWith("\n")) this.#erase(Infinity);
    this.#atLineStart = false;
    const last = this.pieces.at(-1);
    // A long piece would be copied for each erasure.
    if (last?.classes === classes && last.text.length < 1000) last.text += text;
    else this.pieces.push({ classes, text });
    this.#length += text.length;
  }

  /** @param {number} count how many characters to take from the end of the last line, at most */
  #erase(count) {
    for (let last; count && (last = this.pieces.at(-1)); this.pieces.pop()) {
      let end = last.text.length;
      for (; count && end && last.text[end - 1] !== "\n"; count--) end--;
      this.#length -= last.text.length - end;
      last.text = last.text.slice(0, end);
      if (end) return;
    }
  }

  #trim() {
    let gone = 0;
    for (const oldest of this.pieces) {
      const tooMany = this.pieces.length - gone > MAX_PIECES;
      const excess = tooMany ? Infinity : this.#length - MAX_CHARACTERS;
      if (excess <= 0) break;
      this.#length -= Math.min(excess, oldest.text.length);
      oldest.text = oldest.text.slice(excess);
      if (!oldest.text) gone++;
      this.cut = true;
    }
    this.pieces.splice(0, gone);
  }
}
