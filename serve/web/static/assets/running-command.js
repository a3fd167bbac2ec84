// One command of the Commands view. It is a job if it can be, so that it outlasts the page.
import { killJob, runningJobs, startJob } from "./jobs.js";
import { api, formatDuration } from "./page.js";
import { ConnectionLost, PlainProcess, Process } from "./process.js";

/** @typedef {import("./transcript.js").Entry} Entry */
/** @typedef {{ command: string, cwd: string | undefined, timeoutMs: number }} Request */

const MAX_OUTPUT_BYTES = 16 * 1024 * 1024;
const MAX_JOBS = 100;
const JOBS_ITEM = "esq-command-jobs";

/** @type {string[]} the jobs of this tab's last commands */
const ownJobs = JSON.parse(sessionStorage.getItem(JOBS_ITEM) ?? "[]");

/** A revert brings back the jobs that ran at its checkpoint, even one that was cancelled since. */
async function endRevivedCommands() {
  const before = [...ownJobs];
  const revived = (await runningJobs())?.filter(({ id }) => before.includes(id)) ?? [];
  await Promise.allSettled(revived.map(({ id }) => killJob(id)));
}

addEventListener("reverted", endRevivedCommands);

export class Command {
  #decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  #outputBytes = 0;
  #cancelled = false;
  #entry;
  #listener;
  /** @type {Promise<Process | PlainProcess>} */
  #process;

  /**
   * @param {Entry} entry
   * @param {Request | null} request null to attach to the entry's job
   * @param {() => void} inputClosed
   */
  constructor(entry, request, inputClosed) {
    this.#entry = entry;
    this.#listener = { output: this.#take.bind(this), inputClosed };
    this.#process = request ? this.#start(request) : this.#attach(() => entry.begin());
    this.ended = this.#awaitEnd();
  }

  /** @param {string} text */
  write(text) {
    this.#onceStarted((process) => process.write(new TextEncoder().encode(text)));
    this.#entry.write("stdin", text);
  }

  endInput() {
    this.#onceStarted((process) => process.send({ type: "stdin_eof" }));
  }

  cancel() {
    this.#cancelled = true;
    this.#onceStarted((process) => process.kill());
  }

  /** @param {(process: Process | PlainProcess) => void} action */
  #onceStarted(action) {
    this.#process.then(action, () => {});
  }

  /** @param {Request} request */
  async #start(request) {
    const [jobs, { shell }] = await Promise.all([runningJobs(), api("GET", "/health")]);
    if (!jobs) {
      return new PlainProcess({ ...request, maxOutputBytes: MAX_OUTPUT_BYTES }, this.#listener);
    }
    const { command, ...settings } = request;
    this.#entry.job = await startJob({ ...settings, argv: [shell, "-c", command], stdin: true });
    ownJobs.push(this.#entry.job);
    sessionStorage.setItem(JOBS_ITEM, JSON.stringify(ownJobs.slice(-MAX_JOBS)));
    return this.#attach(() => {});
  }

  /** @param {() => void} started */
  async #attach(started) {
    const start = { job: this.#entry.job, action: "attach", stdin: true };
    return new Process(start, { ...this.#listener, started });
  }

  /**
   * @param {"stdout" | "stderr"} stream
   * @param {Uint8Array} bytes
   */
  #take(stream, bytes) {
    this.#entry.write(stream, this.#decoders[stream].decode(bytes, { stream: true }));
    this.#outputBytes += bytes.length;
    // A job has no limit of its own.
    if (this.#outputBytes > MAX_OUTPUT_BYTES && !this.#cancelled) this.cancel();
  }

  async #awaitEnd() {
    const entry = this.#entry;
    try {
      const exit = await (await this.#process).ended;
      entry.write("stdout", this.#decoders.stdout.decode());
      entry.write("stderr", this.#decoders.stderr.decode());
      entry.job = "";
      const outcome = `${this.#describe(exit)} · ${formatDuration(exit.durationMs)}`;
      entry.finish(outcome, exit.exitCode === 0);
    } catch (error) {
      if (error instanceof ConnectionLost) {
        error.message += entry.job
          ? "; to attach again, reload this page"
          : "; if esq was restarted, reload this page";
      } else if (entry.job) {
        entry.job = "";
        endRevivedCommands();
      }
      entry.fail(error instanceof Error ? error.message : String(error));
    }
  }

  /** @param {import("./process.js").Exit} exit */
  #describe(exit) {
    if (exit.timedOut) return "timed out";
    if (exit.exitCode !== null) return `exit ${exit.exitCode}`;
    if (exit.outputLimitExceeded || this.#outputBytes > MAX_OUTPUT_BYTES) return "too much output";
    return this.#cancelled ? "cancelled" : `signal ${exit.signal}`;
  }
}
