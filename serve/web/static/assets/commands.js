// The Commands view: its boxes, buttons and history. It runs one command at a time.
import { byId, notify, onSubmit } from "./page.js";
import { Command } from "./running-command.js";
import { clearTranscript, Entry, restoreTranscript, transcriptText } from "./transcript.js";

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

/**
 * @param {Entry} entry
 * @param {import("./running-command.js").Request | null} request
 */
async function run(entry, request) {
  const command = new Command(entry, request, () => allowInput(false));
  setRunning(command);
  await command.ended;
  setRunning(null);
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
  const entry = new Entry({ command, cwd: cwdBox.value || cwdBox.placeholder });
  run(entry, { command, cwd: cwdBox.value || undefined, timeoutMs: limitBox.valueAsNumber * 1000 });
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
  allowInput(false);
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

export function resumeCommands() {
  const last = restoreTranscript();
  if (last?.job) run(last, null);
  else if (last && !last.outcome) last.fail("the command ended when the page was left");
}

export function openCommands() {
  (running ? inputBox : commandBox).focus();
}
