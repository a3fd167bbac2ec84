// What the pages share. Text enters the document only as text nodes, never as markup.

/**
 * @typedef {object} Health
 * @property {string} image
 * @property {string} architecture
 * @property {string} accelerator
 * @property {string} shell
 * @property {string} defaultCwd
 * @property {boolean} proxyEnabled
 * @property {{ name: string, copyOnWrite?: boolean }[]} mounts
 */

const KEY_ITEM = "esq-page-key";
// A gateway's key outlasts its server, so whatever has the port next must not find it.
const keyStore = document.body.dataset.key === "lasting" ? sessionStorage : localStorage;

/** Moves the key out of the address bar, where a screenshot or a copied link would show it. */
function adoptKey() {
  const key = /^#key=([\w-]+)$/.exec(location.hash)?.[1];
  if (key) {
    keyStore.setItem(KEY_ITEM, key);
    history.replaceState(null, "", location.pathname);
  }
  return Boolean(key);
}

adoptKey();
// A new key means a new server, whose token this page does not have.
addEventListener("hashchange", () => adoptKey() && location.reload());

export function pageKey() {
  return keyStore.getItem(KEY_ITEM) ?? "";
}

/** @param {"terminal-token" | "proxy-token"} name */
export function token(name) {
  return document.querySelector(`meta[name=${name}]`)?.getAttribute("content") ?? "";
}

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {HTMLFormElement} form
 * @param {() => unknown} action
 */
export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

export class Refusal extends Error {
  /**
   * @param {{ error: string, hint?: string }} reply
   * @param {number} status 0 if the server was not reached
   */
  constructor(reply, status) {
    super(reply.error);
    this.hint = reply.hint ?? "";
    this.status = status;
  }
}

/**
 * Shows an error in a notice, or hides the notice for null.
 * @param {HTMLElement} notice
 * @param {unknown} error
 * @param {string} [context]
 */
export function notify(notice, error, context) {
  notice.hidden = !(error instanceof Error);
  if (!(error instanceof Error)) return;
  const message = context ? `${context}: ${error.message}` : error.message;
  const hint = error instanceof Refusal ? error.hint : "";
  // A screen reader would announce it again at every poll.
  if (notice.textContent === message + hint) return;
  notice.replaceChildren(element("strong", "", message), element("span", "", hint));
}

/**
 * Returns the JSON reply, or throws a Refusal. A string is sent as it is.
 * @param {string} method
 * @param {string} path
 * @param {object | string} [body]
 * @returns {Promise<any>}
 */
export async function api(method, path, body) {
  const response = await fetch(path, {
    method,
    headers: {
      "Content-Type": "application/json",
      "X-Esq-Key": pageKey(),
      "X-Proxy-Token": token("proxy-token"),
    },
    body: typeof body === "object" ? JSON.stringify(body) : (body ?? null),
  }).catch(() => {
    throw new Refusal({ error: "cannot reach the sandbox", hint: "is esq still running?" }, 0);
  });
  const reply = await response.json();
  if (!response.ok) throw new Refusal(reply, response.status);
  return reply;
}

/**
 * @param {string} path
 * @param {string} credential
 */
export function openSocket(path, credential) {
  const url = location.origin.replace("http", "ws") + path;
  const socket = new WebSocket(url, ["sandbox-terminal", credential]);
  socket.binaryType = "arraybuffer";
  return socket;
}

/**
 * Runs the work now, and again after each pause while the page can be seen.
 * @param {number} pauseMs
 * @param {() => Promise<void>} work
 */
export async function poll(pauseMs, work) {
  await work();
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    if (!document.hidden) await work();
  }
}

/**
 * Keeps the masthead's facts current.
 * @param {(health: Health) => void} [listener]
 */
export function watchHealth(listener) {
  const facts = byId("facts", HTMLElement);
  poll(3000, async () => {
    try {
      /** @type {Health} */
      const health = await api("GET", "/health");
      const texts = [health.image, health.architecture, health.accelerator];
      facts.replaceChildren(
        ...texts.map((text) => element("li", "", text)),
        element("li", "badge good", "running"),
      );
      listener?.(health);
    } catch {
      facts.replaceChildren(element("li", "badge bad", "not reachable"));
    }
  });
}

/** @param {number} ms */
export function formatDuration(ms) {
  return ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/** @param {string} timestamp */
export function formatTime(timestamp) {
  const time = new Date(timestamp);
  const today = time.toDateString() === new Date().toDateString();
  return today ? time.toLocaleTimeString() : time.toLocaleString();
}
