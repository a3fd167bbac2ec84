// The page's terminal, drawn by xterm.js.
import { api, byId, element } from "./page.js";

/** @typedef {import("@xterm/xterm").Terminal} Terminal */

const XTERM = "/xterm/xterm.mjs";

const panel = byId("shell", HTMLElement);
const screen = byId("screen", HTMLElement);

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

/** Call it once. The server may have to download xterm.js first. */
export async function openScreen() {
  await api("POST", "/page/xterm");
  /** @type {[typeof import("@xterm/xterm"), unknown]} */
  const [xterm] = await Promise.all([import(XTERM), loadStyles()]);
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
  byId("full-screen", HTMLButtonElement).addEventListener("click", async () => {
    await panel.requestFullscreen();
    terminal.focus();
  });
  return terminal;
}

/**
 * @param {Terminal} terminal
 * @param {unknown} [error] what ended the shell, unless it ended by itself
 */
export function showEnd(terminal, error) {
  const ending =
    error instanceof Error ? error.message.replace(/\p{Cc}/gu, " ") : "the shell ended";
  // Leaves what a full-screen program may have set: its own screen, the mouse, other modes.
  const restore = terminal.buffer.active.type === "alternate" ? "\x1b[?1049l" : "";
  terminal.write(`${restore}\x1b[?1000l\x1b[!p`);
  terminal.write(`\r\n\x1b[2m[${ending}; press Enter for a shell]\x1b[0m\r\n`);
}
