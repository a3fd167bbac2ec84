// A login shell on a terminal in the VM, drawn by xterm.js. docs/serve.md describes the messages.
import { api, byId, element, openSocket, pageKey } from "./page.js";

/** @typedef {import("@xterm/xterm").Terminal} Terminal */

const XTERM = "/xterm/xterm.mjs";
const STDIN = 0;
const CREDIT_BYTES = 64 * 1024;

const panel = byId("shell", HTMLElement);
const screen = byId("screen", HTMLElement);

/** @type {Promise<Terminal> | null} */
let loading = null;
/** @type {WebSocket | null} */
let socket = null;

/** @param {object} message */
function send(message) {
  if (socket?.readyState !== WebSocket.OPEN) return;
  socket.send(message instanceof Uint8Array ? message.slice() : JSON.stringify(message));
}

/** @param {ArrayLike<number>} bytes */
function type(bytes) {
  const frame = new Uint8Array(1 + bytes.length);
  frame[0] = STDIN;
  frame.set(bytes, 1);
  send(frame);
}

/**
 * @param {Terminal} terminal
 * @param {string} shell
 */
function connect(terminal, shell) {
  const own = (socket = openSocket("/page/process", `esq-key.${pageKey()}`));
  let ending = "the connection was lost";
  let drawn = 0;

  // Credit follows drawing, so a flood of output waits in the VM and Ctrl-C stays quick.
  /** @param {Uint8Array} frame */
  const draw = (frame) =>
    terminal.write(frame.subarray(1), () => {
      drawn += frame.length - 1;
      if (drawn < CREDIT_BYTES || socket !== own) return;
      send({ type: "credit", stream: frame[0], bytes: drawn });
      drawn = 0;
    });

  own.onopen = () =>
    send({
      type: "start",
      argv: [shell, "-l"],
      env: ["TERM=xterm-256color", "COLORTERM=truecolor"],
      cwd: byId("cwd", HTMLInputElement).value || undefined,
      tty: true,
      rows: terminal.rows,
      columns: terminal.cols,
      flowControl: true,
    });
  own.onmessage = ({ data }) => {
    if (data instanceof ArrayBuffer) return draw(new Uint8Array(data));
    const message = JSON.parse(data);
    if (message.type === "exit") ending = "the shell ended";
    if (message.type === "error") ending = message.error.replace(/\p{Cc}/gu, " ");
  };
  own.onclose = () => {
    socket = null;
    // Leaves what a full-screen program may have set: its own screen, the mouse, other modes.
    const restore = terminal.buffer.active.type === "alternate" ? "\x1b[?1049l" : "";
    terminal.write(`${restore}\x1b[?1000l\x1b[!p`);
    terminal.write(`\r\n\x1b[2m[${ending}; press Enter for a new shell]\x1b[0m\r\n`);
  };
}

/** @param {Terminal} terminal */
function fit(terminal) {
  const grid = screen.querySelector(".xterm-screen");
  if (!grid?.clientWidth || !screen.clientWidth) return;
  const scrollbar = 14;
  terminal.resize(
    Math.max(2, Math.floor(((screen.clientWidth - scrollbar) * terminal.cols) / grid.clientWidth)),
    Math.max(1, Math.floor((screen.clientHeight * terminal.rows) / grid.clientHeight)),
  );
}

function theme() {
  const style = getComputedStyle(panel);
  const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
  return {
    background: colour("surface"),
    foreground: colour("text"),
    cursor: colour("accent"),
    cursorAccent: colour("surface"),
    selectionBackground: colour("selection"),
  };
}

function loadStyles() {
  const link = Object.assign(element("link", ""), { rel: "stylesheet", href: "/xterm/xterm.css" });
  document.head.append(link);
  return new Promise((resolve, reject) => {
    link.onload = resolve;
    link.onerror = () => reject(new Error("cannot load the styles of xterm.js"));
  });
}

async function load() {
  await api("POST", "/page/xterm");
  /** @type {[typeof import("@xterm/xterm"), import("./page.js").Health, unknown]} */
  const [xterm, health] = await Promise.all([import(XTERM), api("GET", "/health"), loadStyles()]);
  const terminal = new xterm.Terminal({
    fontFamily: getComputedStyle(panel).getPropertyValue("--mono"),
    fontSize: 14,
    lineHeight: 1.15,
    scrollback: 5000,
    minimumContrastRatio: 4.5,
    theme: theme(),
    // A link that the guest prints would hide where it leads.
    linkHandler: { activate() {} },
  });
  terminal.open(screen);
  fit(terminal);
  new ResizeObserver(() => fit(terminal)).observe(screen);
  matchMedia("(prefers-color-scheme: dark)").onchange = () => (terminal.options.theme = theme());
  terminal.onResize(({ rows, cols }) => send({ type: "resize", rows, columns: cols }));
  terminal.onBinary((data) => type(Array.from(data, (byte) => byte.charCodeAt(0))));
  terminal.onData((data) => {
    if (socket) type(new TextEncoder().encode(data));
    else if (data === "\r") connect(terminal, health.shell);
  });
  connect(terminal, health.shell);
  return terminal;
}

export async function openShell() {
  try {
    (await (loading ??= load())).focus();
  } catch (error) {
    loading = null;
    throw error;
  }
}

byId("full-screen", HTMLButtonElement).addEventListener("click", async () => {
  await panel.requestFullscreen();
  (await loading)?.focus();
});
