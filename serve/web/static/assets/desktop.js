// The live screen: it asks for each picture that differs, and sends input in order.
import { api, byId, notify, onSubmit, poll, Refusal, watchHealth } from "./page.js";

const FRAME_PAUSE_MS = 80;
const PIXELS_PER_NOTCH = 50;
const BUTTONS = ["left", "middle", "right"];
const NOT_KEYS = /^(Shift|Control|Alt|AltGraph|Meta|CapsLock|NumLock|Dead|Process|Unidentified)$/;
/** @type {Record<string, string>} */
const KEY_NAMES = {
  " ": "spc",
  ArrowUp: "up",
  ArrowDown: "down",
  ArrowLeft: "left",
  ArrowRight: "right",
  ContextMenu: "menu",
  PrintScreen: "print",
  ScrollLock: "scroll_lock",
};

const screen = byId("screen", HTMLCanvasElement);
const watchOnly = byId("watch-only", HTMLInputElement);
const screenNotice = byId("screen-notice", HTMLElement);
const inputNotice = byId("input-notice", HTMLElement);

let digest = "none";

async function drawFrame() {
  const frame = await api("GET", `/screen/${digest}`);
  if (!frame.png) return;
  const bytes = Uint8Array.from(atob(frame.png), (byte) => byte.charCodeAt(0));
  const picture = await createImageBitmap(new Blob([bytes]));
  screen.width = picture.width;
  screen.height = picture.height;
  screen.getContext("2d")?.drawImage(picture, 0, 0);
  picture.close();
  screen.hidden = false;
  digest = frame.digest;
}

async function refresh() {
  const error = await drawFrame().catch((failure) => failure);
  if (error instanceof Refusal && error.status === 403) {
    error.hint = "open the whole address that esq desktop view printed";
  }
  notify(screenNotice, error);
  screen.classList.toggle("stale", Boolean(error));
}

/** @type {{ action: string, fields: Record<string, any> }[]} */
const waiting = [];
let sending = false;

async function sendWaiting() {
  sending = true;
  for (let next; (next = waiting.shift());) {
    const reply = await api("POST", `/input/${next.action}`, next.fields).catch((error) => error);
    if (next.action !== "move") notify(inputNotice, reply);
  }
  sending = false;
}

/**
 * Joins the action to the one before it where it can, so that a slow guest catches up.
 * @param {string} action
 * @param {Record<string, any>} fields
 */
function send(action, fields) {
  if (watchOnly.checked) return;
  if (waiting.at(-1)?.action === "move" && "x" in fields) waiting.pop();
  const last = waiting.at(-1);
  if (action === "key" && last?.action === "key") last.fields.keys += ` ${fields.keys}`;
  else waiting.push({ action, fields });
  if (!sending) sendWaiting();
}

/** @param {MouseEvent} event */
function pixelOf(event) {
  const box = screen.getBoundingClientRect();
  /** @type {(share: number, side: number) => number} */
  const along = (share, side) => Math.max(0, Math.min(side - 1, Math.floor(share * side)));
  return {
    x: along((event.clientX - box.left) / box.width, screen.width),
    y: along((event.clientY - box.top) / box.height, screen.height),
  };
}

/** @param {MouseEvent | KeyboardEvent} event */
function modifiersOf(event) {
  const held = {
    ctrl: event.ctrlKey,
    alt: event.altKey,
    meta: event.metaKey,
    shift: event.shiftKey,
  };
  return Object.entries(held).flatMap(([name, down]) => (down ? [name] : []));
}

/** @param {MouseEvent} event */
function pointerFields(event) {
  return { ...pixelOf(event), hold: modifiersOf(event).join("+") || null };
}

/** The buttons that went down on the screen. They may come up anywhere. */
const pressed = new Set();

/** @param {MouseEvent} event */
function sendButton(event) {
  const button = BUTTONS[event.button];
  const down = event.type === "mousedown";
  if (button && (down ? pressed.add(button) : pressed.delete(button))) {
    send("button", { ...pointerFields(event), button, down });
  }
}

let wheelPixels = 0;

/** @param {WheelEvent} event */
function sendWheel(event) {
  event.preventDefault();
  wheelPixels += event.deltaY * (event.deltaMode ? PIXELS_PER_NOTCH : 1);
  if (Math.abs(wheelPixels) < PIXELS_PER_NOTCH) return;
  send("scroll", { ...pointerFields(event), direction: wheelPixels < 0 ? "up" : "down", count: 1 });
  wheelPixels = 0;
}

/**
 * A character goes as itself, whatever the layout here. No key stays down in the guest, which
 * would repeat it if the release came late.
 * @param {KeyboardEvent} event
 */
function sendKey(event) {
  if (NOT_KEYS.test(event.key) || watchOnly.checked) return;
  event.preventDefault();
  const name = KEY_NAMES[event.key] ?? event.key;
  let held = modifiersOf(event);
  if (name.length === 1) {
    const command = held.some((key) => key !== "shift") && !event.getModifierState("AltGraph");
    const shifted = /[a-z]/i.test(name) && (command ? event.shiftKey : name < "a");
    held = [...held.filter((key) => command && key !== "shift"), ...(shifted ? ["shift"] : [])];
  }
  if (/^[!-~]+$/.test(name)) send("key", { keys: [...held, name].join("+") });
  else send("type", { text: name });
}

screen.addEventListener("mousedown", sendButton);
addEventListener("mouseup", sendButton);
addEventListener("mousemove", (event) => {
  if (event.target === screen || pressed.size) send("move", pixelOf(event));
});
screen.addEventListener("wheel", sendWheel, { passive: false });
screen.addEventListener("keydown", sendKey);
screen.addEventListener("contextmenu", (event) => event.preventDefault());
onSubmit(byId("typing", HTMLFormElement), () => {
  send("type", { text: byId("text", HTMLInputElement).value });
  screen.focus();
});
watchHealth();
poll(FRAME_PAUSE_MS, refresh);
