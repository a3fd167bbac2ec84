// Jobs live in the guest, so what the page starts as one outlasts the page.
import { api } from "./page.js";
import { Process } from "./process.js";

/** @typedef {{ id: string, command: string[], running: boolean }} Job */

/**
 * The newest comes first.
 * @returns {Promise<Job[] | null>} null without the key, or in a guest from before there were jobs
 */
export async function runningJobs() {
  try {
    /** @type {{ jobs: Job[] }} */
    const { jobs } = await api("GET", "/page/jobs");
    return jobs.filter((job) => job.running).reverse();
  } catch {
    return null;
  }
}

/**
 * @param {import("./process.js").Start} start
 * @returns {Promise<string>} the job's id
 */
export async function startJob(start) {
  let line = "";
  /** @type {import("./process.js").Listener["output"]} */
  const output = (_, bytes) => void (line = (line + new TextDecoder().decode(bytes)).slice(0, 64));
  await new Process({ ...start, detach: true }, { output }).ended;
  return line.trim();
}

/**
 * How many bytes attaching to the job would replay.
 * @param {string} job
 */
export async function keptBytes(job) {
  let count = 0;
  await new Process({ job, action: "logs" }, { output: (_, bytes) => void (count += bytes.length) })
    .ended;
  return count;
}

/** @param {string} job */
export function killJob(job) {
  return new Process({ job, action: "kill" }, { output() {} }).ended;
}
