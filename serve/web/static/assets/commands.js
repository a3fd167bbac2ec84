// The plain terminal: one command at a time over /exec/ws.
import { byId, formatDuration, notify, onSubmit, openSocket, token } from "./page.js";
import { clearTranscript, Entry, transcriptText } from "./transcript.js";

const MAX_OUTPUT_BYTES = 16 * 1024 * 1024;
const MAX_CHUNK_BYTES = 32 * 1024;
const MAX_HISTORY = 200;
const HISTORY_ITEM = "esq-history";

const runForm = byId("run-form", HTMLFormElement);
const commandBox = byId("command", HTMLTextAreaElement);
const cwdBox = byId("cwd", HTMLInputElement);
const limitBox = byId("limit", HTMLInputElement);
const inputForm = byId("input-form", HTMLFormElement);
const inputBox = byId("input", HTMLInputElement);
const sendButton = byId("send", HTMLButtonElement);
const eofButton = byId("eof", HTMLButtonElement);
const cancelButton = byId("cancel", HTMLButtonElement);
const copyButton = byId("copy", HTMLButtonElement);

/** @type {string[]} */
const past = JSON.parse(sessionStorage.getItem(HISTORY_ITEM) ?? "[]");
let position = past.length;
let draft = "";

/** @type {Command | null} */
let running = null;

/**
 * @typedef {object} Exit
 * @property {number | null} exitCode
 * @property {number | null} signal
 * @property {boolean} timedOut
 * @property {boolean} outputLimitExceeded
 * @property {number} durationMs
 */

class Command {
  #socket = openSocket("/exec/ws", `sandbox-token.${token("terminal-token")}`);
  #decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  /** @type {string[]} */
  #unsent = [];
  #nextId = 0;
  #cancelled = false;
  #entry;

  /** @param {string} command */
  constructor(command) {
    this.#entry = new Entry(command, cwdBox.value || cwdBox.placeholder);
    this.#send({
      type: "start",
      command,
      cwd: cwdBox.value || undefined,
      timeoutMs: limitBox.valueAsNumber * 1000,
      maxOutputBytes: MAX_OUTPUT_BYTES,
    });
    this.#socket.onopen = () => this.#unsent.splice(0).forEach((text) => this.#socket.send(text));
    this.#socket.onmessage = (event) => this.#receive(JSON.parse(event.data));
    this.#socket.onclose = () =>
      this.#fail("the connection was lost; if esq was restarted, reload this page");
  }

  /** @param {string} text */
  write(text) {
    const bytes = new TextEncoder().encode(text);
    for (let at = 0; at < bytes.length; at += MAX_CHUNK_BYTES) {
      const data = btoa(String.fromCharCode(...bytes.subarray(at, at + MAX_CHUNK_BYTES)));
      this.#send({ type: "stdin", id: this.#nextId++, data });
    }
    this.#entry.write("stdin", text);
  }

  endInput() {
    this.#send({ type: "stdin_eof" });
    allowInput(false);
  }

  cancel() {
    this.#cancelled = true;
    this.#send({ type: "cancel" });
  }

  /** @param {object} message */
  #send(message) {
    const text = JSON.stringify(message);
    if (this.#socket.readyState === WebSocket.CONNECTING) this.#unsent.push(text);
    else this.#socket.send(text);
  }

  /**
   * @param {{ type: "stdout" | "stderr", data: string } | { type: "error", error: string } |
   *   ({ type: "exit" } & Exit) | { type: "stdin_closed" }} message
   */
  #receive(message) {
    switch (message.type) {
      case "stdout":
      case "stderr": {
        const bytes = Uint8Array.from(atob(message.data), (byte) => byte.charCodeAt(0));
        const text = this.#decoders[message.type].decode(bytes, { stream: true });
        return this.#entry.write(message.type, text);
      }
      case "stdin_closed":
        return allowInput(false);
      case "error":
        return this.#fail(message.error);
      case "exit": {
        const outcome = `${this.#describe(message)} · ${formatDuration(message.durationMs)}`;
        return this.#finish(outcome, message.exitCode === 0);
      }
    }
  }

  /** @param {Exit} exit */
  #describe(exit) {
    if (exit.timedOut) return "timed out";
    if (exit.outputLimitExceeded) return "too much output";
    if (exit.exitCode !== null) return `exit ${exit.exitCode}`;
    return this.#cancelled ? "cancelled" : `signal ${exit.signal}`;
  }

  /** @param {string} reason */
  #fail(reason) {
    this.#entry.write("error", `${reason}\n`);
    this.#finish("failed", false);
  }

  /**
   * @param {string} outcome
   * @param {boolean} succeeded
   */
  #finish(outcome, succeeded) {
    this.#socket.onclose = null;
    this.#entry.write("stdout", this.#decoders.stdout.decode());
    this.#entry.write("stderr", this.#decoders.stderr.decode());
    this.#entry.finish(outcome, succeeded);
    setRunning(null);
  }
}

/**
 * The box stays open, since what is typed there may be the next command.
 * @param {boolean} allowed
 */
function allowInput(allowed) {
  if (!allowed && inputForm.contains(document.activeElement)) inputBox.focus();
  sendButton.disabled = eofButton.disabled = !allowed;
}

/** @param {Command | null} command */
function setRunning(command) {
  const hadFocus = (command ? runForm : inputForm).contains(document.activeElement);
  running = command;
  runForm.hidden = Boolean(command);
  inputForm.hidden = !command;
  setCommandText(inputBox.value);
  inputBox.value = "";
  allowInput(true);
  if (hadFocus) openCommands();
}

/** @param {string} text */
function setCommandText(text) {
  commandBox.value = text;
  commandBox.rows = Math.min(text.split("\n").length, 8);
}

/** @param {string} command */
function remember(command) {
  if (past.at(-1) !== command) past.push(command);
  past.splice(0, past.length - MAX_HISTORY);
  position = past.length;
  sessionStorage.setItem(HISTORY_ITEM, JSON.stringify(past));
}

/** @param {number} step */
function recall(step) {
  if (position === past.length) draft = commandBox.value;
  position = Math.max(0, Math.min(position + step, past.length));
  setCommandText(past[position] ?? draft);
}

onSubmit(runForm, () => {
  const command = commandBox.value;
  if (running || !command.trim()) return;
  setRunning(new Command(command));
  remember(command);
});

commandBox.addEventListener("input", () => setCommandText(commandBox.value));
commandBox.addEventListener("keydown", (event) => {
  const { value, selectionStart, selectionEnd } = commandBox;
  if (event.shiftKey || event.isComposing) return;
  if (event.key === "Enter") runForm.requestSubmit();
  else if (event.key === "ArrowUp" && !value.slice(0, selectionStart).includes("\n")) recall(-1);
  else if (event.key === "ArrowDown" && !value.slice(selectionEnd).includes("\n")) recall(1);
  else return;
  event.preventDefault();
});

onSubmit(inputForm, () => {
  running?.write(`${inputBox.value}\n`);
  inputBox.value = "";
});

inputForm.addEventListener("keydown", (event) => {
  if (!event.ctrlKey || inputBox.selectionStart !== inputBox.selectionEnd) return;
  if (event.key === "c") cancelButton.click();
  else if (event.key === "d") eofButton.click();
  else return;
  event.preventDefault();
});

eofButton.addEventListener("click", () => {
  if (inputBox.value) running?.write(inputBox.value);
  inputBox.value = "";
  running?.endInput();
});
cancelButton.addEventListener("click", () => running?.cancel());
byId("clear", HTMLButtonElement).addEventListener("click", clearTranscript);

copyButton.addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(transcriptText());
    copyButton.textContent = "Copied";
    setTimeout(() => (copyButton.textContent = "Copy session"), 1500);
  } catch (error) {
    notify(byId("view-notice", HTMLElement), error, "Cannot copy");
  }
});

export function openCommands() {
  (running ? inputBox : commandBox).focus();
}
