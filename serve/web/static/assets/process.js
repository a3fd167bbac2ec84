// A process in the VM, over either WebSocket that carries one. docs/serve.md has their messages.
import { openSocket, pageKey, Refusal, token } from "./page.js";

const MAX_CHUNK_BYTES = 32 * 1024;
const CREDIT_BYTES = 64 * 1024;
const STDIN = 0;
const STDOUT = 1;
const SIGKILL = 9;

/**
 * @typedef {object} Exit
 * @property {number | null} exitCode
 * @property {number | null} signal
 * @property {boolean} timedOut
 * @property {boolean} outputLimitExceeded
 * @property {number} durationMs
 */
/**
 * @typedef {object} Listener
 * @property {(stream: "stdout" | "stderr", bytes: Uint8Array) => void | Promise<void>} output
 * @property {() => void} [started]
 * @property {() => void} [inputClosed]
 */
/** @typedef {{ job?: string, [field: string]: unknown }} Start */

export class ConnectionLost extends Error {
  message = "the connection was lost";
}

class Connection {
  /** @type {(string | Uint8Array<ArrayBuffer>)[]} */
  #unsent = [];
  #socket;

  /**
   * @param {WebSocket} socket
   * @param {Start | null} start
   * @param {Listener} listener
   * @param {(message: any) => void} takeOutput gets binary frames, and the other messages
   */
  constructor(socket, start, listener, takeOutput) {
    const open = new AbortController();
    // Only a job outlives its connection, so the browser asks before it leaves any other.
    if (!start?.job) addEventListener("beforeunload", (event) => event.preventDefault(), open);

    this.#socket = socket;
    if (start) this.send({ type: "start", ...start });
    socket.onopen = () => this.#unsent.splice(0).forEach((frame) => socket.send(frame));
    /** @type {Promise<Exit>} */
    this.ended = new Promise((resolve, reject) => {
      socket.onclose = () => reject(new ConnectionLost());
      socket.onmessage = ({ data }) => {
        const message = typeof data === "string" ? JSON.parse(data) : new Uint8Array(data);
        if (message.type === "started") listener.started?.();
        else if (message.type === "stdin_closed") listener.inputClosed?.();
        else if (message.type === "exit") resolve(message);
        else if (message.type === "error") reject(new Refusal(message, 0));
        else takeOutput(message);
      };
    }).finally(() => open.abort());
  }

  /** The server then kills the process, unless it is a job. */
  close() {
    this.#socket.close();
  }

  /** @param {object | Uint8Array<ArrayBuffer>} message */
  send(message) {
    const frame = message instanceof Uint8Array ? message.slice() : JSON.stringify(message);
    if (this.#socket.readyState === WebSocket.CONNECTING) this.#unsent.push(frame);
    else if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(frame);
  }
}

/** @param {Uint8Array} bytes */
function* chunksOf(bytes) {
  for (let at = 0; at < bytes.length; at += MAX_CHUNK_BYTES) {
    yield bytes.subarray(at, at + MAX_CHUNK_BYTES);
  }
}

/** A command on /exec/ws, which needs no key. */
export class PlainProcess extends Connection {
  #nextId = 0;

  /**
   * @param {Start} start
   * @param {Listener} listener
   */
  constructor(start, listener) {
    const socket = openSocket("/exec/ws", `sandbox-token.${token("terminal-token")}`);
    super(socket, start, listener, ({ type, data }) => {
      if (type !== "stdout" && type !== "stderr") return;
      const bytes = Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0));
      listener.output(type, bytes);
    });
  }

  /** @param {Uint8Array} bytes */
  write(bytes) {
    for (const chunk of chunksOf(bytes)) {
      this.send({ type: "stdin", id: this.#nextId++, data: btoa(String.fromCharCode(...chunk)) });
    }
  }

  kill() {
    this.send({ type: "cancel" });
  }
}

/** A process or a job on /page/process. */
export class Process extends Connection {
  /**
   * @param {Start | null} start null for a route that starts the process itself
   * @param {Listener} listener
   */
  constructor(start, listener, path = "/page/process") {
    const socket = openSocket(path, `esq-key.${pageKey()}`);
    const owed = { stdout: 0, stderr: 0 };
    // Credit follows the listener, so a flood of output waits in the VM and Ctrl-C stays quick.
    super(socket, start && { ...start, flowControl: true }, listener, async (frame) => {
      if (!(frame instanceof Uint8Array)) return;
      const stream = frame[0] === STDOUT ? "stdout" : "stderr";
      await listener.output(stream, frame.subarray(1));
      owed[stream] += frame.length - 1;
      if (owed[stream] < CREDIT_BYTES) return;
      this.send({ type: "credit", stream: frame[0], bytes: owed[stream] });
      owed[stream] = 0;
    });
  }

  /** @param {Uint8Array} bytes */
  write(bytes) {
    for (const chunk of chunksOf(bytes)) this.send(Uint8Array.of(STDIN, ...chunk));
  }

  kill() {
    this.send({ type: "signal", signal: SIGKILL });
  }
}
