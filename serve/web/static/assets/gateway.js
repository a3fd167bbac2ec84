// The gateway's page: the sandboxes of one key, and a terminal in one of them.
import { api, byId, element, notify, poll, Refusal } from "./page.js";
import { Process } from "./process.js";
import { openScreen, showEnd } from "./screen.js";

/**
 * @typedef {object} Sandbox
 * @property {string} id
 * @property {string} template
 * @property {Record<string, string>} metadata
 * @property {boolean} running
 * @property {number} cpuCount
 * @property {number} msLeft
 * @property {Usage} [usage] unless it is paused, or its guest did not answer
 */
/** @typedef {Record<"cpuUsedPct" | `${"mem" | "disk"}${"Used" | "Total"}`, number>} Usage */
/** @typedef {import("./screen.js").Terminal} Terminal */

const POLL_MS = 2000;

const list = byId("sandboxes", HTMLTableSectionElement);
const panel = byId("terminal", HTMLElement);

/** @type {Promise<Terminal> | null} */
let loading = null;
/** @type {Process | null} */
let shell = null;
/** The id of the sandbox whose terminal is open. */
let chosen = "";

/** @param {Terminal} terminal */
async function connect(terminal) {
  /** @type {import("./process.js").Listener["output"]} */
  const output = (_, bytes) => new Promise((drawn) => terminal.write(bytes, drawn));
  const size = `rows=${terminal.rows}&columns=${terminal.cols}`;
  shell?.close();
  const own = new Process(null, { output }, `/page/sandboxes/${chosen}/terminal?${size}`);
  shell = own;
  const failure = await own.ended.catch((error) => error);
  if (shell !== own) return;
  shell = null;
  showEnd(terminal, failure);
}

async function load() {
  const terminal = await openScreen();
  terminal.onResize(({ rows, cols }) => shell?.send({ type: "resize", rows, columns: cols }));
  terminal.onBinary((data) => shell?.write(Uint8Array.from(data, (byte) => byte.charCodeAt(0))));
  terminal.onData((data) => {
    if (shell) shell.write(new TextEncoder().encode(data));
    else if (data === "\r") connect(terminal);
  });
  return terminal;
}

/** @param {string} id empty to close the terminal */
async function choose(id) {
  const notice = byId("terminal-notice", HTMLElement);
  shell?.close();
  shell = null;
  chosen = id;
  panel.hidden = !id;
  byId("terminal-title", HTMLElement).textContent = id;
  for (const row of list.rows) row.ariaCurrent = String(row.id === id);
  notify(notice, null);
  if (!id) return;
  try {
    const terminal = await (loading ??= load());
    if (chosen !== id) return;
    // What the last shell wrote may still wait to be drawn, so the reset goes in after it.
    terminal.write("\x1bc");
    terminal.focus();
    connect(terminal);
  } catch (error) {
    loading = null;
    notify(notice, error, "The terminal is not available");
  }
}

/** @param {number} bytes */
function formatSize(bytes) {
  const mib = bytes / 2 ** 20;
  return mib < 1024 ? `${Math.round(mib)} MiB` : `${(mib / 1024).toFixed(1)} GiB`;
}

/** @param {number} ms */
function formatLeft(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `in ${seconds} s`;
  return seconds < 7200
    ? `in ${Math.round(seconds / 60)} min`
    : `in ${Math.round(seconds / 3600)} h`;
}

/**
 * @param {string} text
 * @param {number} share
 */
function gauge(text, share) {
  return [text, Object.assign(element("meter", ""), { high: 0.9, optimum: 0, value: share || 0 })];
}

/**
 * @param {number} used
 * @param {number} total
 */
function sizeGauge(used, total) {
  return gauge(`${formatSize(used)} of ${formatSize(total)}`, used / total);
}

/** @param {Sandbox} sandbox */
function addRow({ id, template, metadata }) {
  const labels = Object.entries(metadata).map(([name, value]) => `${name}=${value}`);
  const button = element("button", "", "Terminal");
  const row = Object.assign(list.insertRow(0), { id });
  button.addEventListener("click", () => choose(id));
  row
    .insertCell()
    .append(id, element("small", "", [template, ...labels].join(" · ").slice(0, 300)));
  for (let count = 0; count < 5; count++) row.insertCell();
  row.insertCell().append(button);
  return row;
}

/**
 * A row stays in place, so that a poll takes neither the focus nor a selected id.
 * @param {Sandbox} sandbox
 */
function draw(sandbox) {
  const { id, running, usage, cpuCount } = sandbox;
  const row = list.rows.namedItem(id) ?? addRow(sandbox);
  const [tone, state] = usage
    ? ["good", "running"]
    : running
      ? ["bad", "no answer"]
      : ["warning", "paused"];
  const cpus = cpuCount === 1 ? "1 CPU" : `${cpuCount} CPUs`;
  const cells = [
    [element("span", `badge ${tone}`, state)],
    usage ? gauge(`${Math.round(usage.cpuUsedPct)}% of ${cpus}`, usage.cpuUsedPct / 100) : [],
    usage ? sizeGauge(usage.memUsed, usage.memTotal) : [],
    usage ? sizeGauge(usage.diskUsed, usage.diskTotal) : [],
    running ? [formatLeft(sandbox.msLeft)] : [],
  ];
  cells.forEach((content, index) => row.cells[index + 1]?.replaceChildren(...content));
  row.querySelector("button")?.toggleAttribute("disabled", !running);
}

async function refresh() {
  const facts = byId("facts", HTMLElement);
  const notice = byId("notice", HTMLElement);
  try {
    /** @type {{ sandboxes: Sandbox[] }} */
    const { sandboxes } = await api("GET", "/page/sandboxes");
    const ids = new Set(sandboxes.map(({ id }) => id));
    const running = sandboxes.filter((sandbox) => sandbox.running).length;
    for (const row of [...list.rows]) if (!ids.has(row.id)) row.remove();
    sandboxes.forEach(draw);
    facts.replaceChildren(
      element("li", "", `${running} running`),
      element("li", "", `${sandboxes.length - running} paused`),
    );
    byId("list", HTMLElement).hidden = false;
    notify(notice, null);
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) {
      error.message = "this page needs an API key";
      error.hint = `open ${location.origin}/#key=KEY, with the value of E2B_API_KEY`;
    }
    if (error instanceof Refusal && !error.status) error.message = "cannot reach the gateway";
    facts.replaceChildren();
    byId("list", HTMLElement).hidden = true;
    notify(notice, error);
  }
}

byId("close", HTMLElement).addEventListener("click", () => choose(""));
poll(POLL_MS, refresh);
