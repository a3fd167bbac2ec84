// A login shell on a terminal in the VM, drawn by xterm.js. It is a job, so it outlasts the page.
import { keptBytes, runningJobs, startJob } from "./jobs.js";
import { api, byId } from "./page.js";
import { Process } from "./process.js";
import { openScreen, showEnd } from "./screen.js";

/** @typedef {import("@xterm/xterm").Terminal} Terminal */

const JOB_ITEM = "esq-shell-job";
/** It tells these shells from other jobs, here, in vm/jobs.c and in `esq job ls`. */
const SCRIPT = 'exec "$0" -l # browser shell';

/** @type {Promise<Terminal> | null} */
let loading = null;
/** @type {Promise<Process> | null} */
let shell = null;
/** How much of the output that is still to be drawn is from before this page attached. */
let replayBytes = 0;
let release = () => {};

/** @param {(process: Process) => void} action */
function onceAttached(action) {
  shell?.then(action, () => {});
}

/**
 * Keeps this browser's other tabs off a shell, until release is called or the page goes.
 * @param {string} job
 * @returns {Promise<boolean>} false if one of them has it
 */
function claim(job) {
  return new Promise((resolve) =>
    navigator.locks.request(`esq-shell-${job}`, { ifAvailable: true }, (lock) => {
      resolve(Boolean(lock));
      return lock && new Promise((done) => (release = () => done(null)));
    }),
  );
}

/**
 * This tab's own shell, or else one that no tab shows, so that closed tabs leave no pile of them.
 * @param {import("./jobs.js").Job[]} jobs
 */
async function claimOldShell(jobs) {
  const own = sessionStorage.getItem(JOB_ITEM);
  const ids = jobs.filter(({ command }) => command[2] === SCRIPT).map(({ id }) => id);
  for (const id of own && ids.includes(own) ? [own, ...ids] : ids) if (await claim(id)) return id;
  return null;
}

/**
 * @param {Terminal} terminal
 * @param {string} program
 */
async function attach(terminal, program) {
  const jobs = await runningJobs();
  const tty = { tty: true, rows: terminal.rows, columns: terminal.cols };
  const start = {
    argv: [program, "-c", SCRIPT],
    env: ["TERM=xterm-256color", "COLORTERM=truecolor"],
    cwd: byId("cwd", HTMLInputElement).value || undefined,
    ...tty,
  };
  /** @type {import("./process.js").Listener["output"]} */
  const output = (_, bytes) =>
    new Promise((drawn) =>
      terminal.write(bytes, () => {
        replayBytes -= bytes.length;
        drawn();
      }),
    );
  if (!jobs) return new Process(start, { output });

  let job = await claimOldShell(jobs);
  if (job) {
    replayBytes = await keptBytes(job);
    terminal.reset();
  } else {
    job = await startJob(start);
    await claim(job);
  }
  sessionStorage.setItem(JOB_ITEM, job);
  return new Process({ job, action: "attach", ...tty }, { output });
}

/**
 * @param {Terminal} terminal
 * @param {string} program
 */
async function connect(terminal, program) {
  let failure;
  try {
    shell = attach(terminal, program);
    const process = await shell;
    await process.ended;
  } catch (error) {
    failure = error;
  }
  release();
  shell = null;
  replayBytes = 0;
  showEnd(terminal, failure);
}

async function load() {
  /** @type {import("./page.js").Health} */
  const health = await api("GET", "/health");
  const terminal = await openScreen();
  terminal.onResize(({ rows, cols }) =>
    onceAttached((process) => process.send({ type: "resize", rows, columns: cols })),
  );
  terminal.onBinary((data) =>
    onceAttached((process) => process.write(Uint8Array.from(data, (byte) => byte.charCodeAt(0)))),
  );
  terminal.onData((data) => {
    // The terminal answers the questions in a replay again, and a program would take that as keys.
    if (replayBytes > 0 && data.startsWith("\x1b")) return;
    if (shell) onceAttached((process) => process.write(new TextEncoder().encode(data)));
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

addEventListener("pagehide", () => release());
