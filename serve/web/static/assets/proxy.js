// The page at /proxy: the VM's requests as they end, beside the policy that judged them.
import {
  api,
  byId,
  element,
  formatDuration,
  formatTime,
  notify,
  onSubmit,
  poll,
  Refusal,
  watchHealth,
} from "./page.js";
import { catchUp, showError, showPolicy } from "./policy-editor.js";
import { covers, mayBePublic } from "./rules.js";

/**
 * @typedef {object} ProxyEvent
 * @property {number} id
 * @property {string} timestamp
 * @property {string} method
 * @property {string} origin
 * @property {string} path
 * @property {number} status
 * @property {"allowed" | "denied" | "error"} decision
 * @property {number} durationMs
 * @property {boolean} credentialInjected
 * @property {string} [cause]
 */
/** @typedef {import("./rules.js").Policy} Policy */

const MAX_ROWS = 500;
const TONES = { allowed: "good", denied: "bad", error: "warning" };

const rows = byId("requests", HTMLElement);
const notice = byId("request-notice", HTMLElement);

let lastId = 0;
let unreachable = false;
/** Counts our own changes, so that a reply that one of them overtook is dropped. */
let changes = 0;
let lastChange = Promise.resolve();

/** @param {ProxyEvent} event */
function row(event) {
  const request = element("td", "request", element("b", "", event.method), " ", event.origin);
  request.append(element("span", "path", event.path));
  if (event.credentialInjected) request.append(" ", element("span", "badge", "credential"));
  if (event.cause) request.append(element("small", "", event.cause));

  const action = element("td", "");
  if (event.decision === "denied" && event.origin) {
    const button = element("button", "", "Allow");
    button.value = event.origin;
    button.ariaLabel = `Allow ${event.origin}`;
    button.addEventListener("click", () => inTurn(() => allow(event.origin)));
    action.append(button);
  }
  const result = `${event.status} ${event.decision}`;
  return element(
    "tr",
    event.decision,
    element("td", "", formatTime(event.timestamp)),
    element("td", "", element("span", `badge ${TONES[event.decision]}`, result)),
    request,
    element("td", "", formatDuration(event.durationMs)),
    action,
  );
}

/**
 * @param {{ policy: Policy, events?: ProxyEvent[] }} reply
 * @param {string} [appliedText]
 */
function show({ policy, events = [] }, appliedText) {
  // Otherwise the guest could slide an origin of its choice under a click.
  const aiming = rows.querySelector("button:hover");
  for (const event of aiming ? [] : events.filter(({ id }) => id > lastId)) {
    rows.prepend(row(event));
    lastId = event.id;
  }
  while (rows.childElementCount > MAX_ROWS) rows.lastElementChild?.remove();

  // One click adds a rule. It never widens one that somebody chose to keep narrow.
  for (const button of rows.querySelectorAll("button")) {
    button.hidden = policy.allow.some((rule) => covers(rule, button.value));
  }
  showPolicy(policy, appliedText);
}

/**
 * Without the key there is only revision 1's way, which closes open connections and reaches only
 * public addresses.
 * @param {string} origin
 */
async function addRule(origin) {
  try {
    return await api("POST", "/page/allow", { origins: origin });
  } catch (error) {
    if (!(error instanceof Refusal && error.status === 403)) throw error;
    if (!mayBePublic(origin)) {
      const reason = "without the page key, Allow reaches only public web servers";
      const hint = `${error.hint}, or run: esq network allow ${origin}`;
      throw new Refusal({ error: reason, hint }, error.status);
    }
  }
  const { policy } = await api("GET", "/proxy/api");
  return api("PUT", "/proxy/api", { ...policy, allow: [...policy.allow, { origin }] });
}

/** @param {string} origin */
async function allow(origin) {
  try {
    const reply = await addRule(origin);
    changes++;
    show(reply);
    catchUp();
    notify(notice, null);
  } catch (error) {
    notify(notice, error, `Cannot allow ${origin}`);
  }
}

async function apply() {
  try {
    show(await api("GET", "/proxy/api"));
    const text = catchUp();
    const reply = await api("PUT", "/proxy/api", text);
    changes++;
    show(reply, text);
  } catch (error) {
    showError(error);
  }
}

/**
 * A change may read the policy and write it back, so two at once could lose a rule.
 * @param {() => Promise<void>} change
 */
function inTurn(change) {
  lastChange = lastChange.then(change);
}

onSubmit(byId("policy-form", HTMLFormElement), () => inTurn(apply));
watchHealth();
poll(700, async () => {
  const before = changes;
  try {
    const reply = await api("GET", "/proxy/api");
    if (changes === before) show(reply);
    if (unreachable) notify(notice, null);
    unreachable = false;
  } catch (error) {
    if (error instanceof Refusal) error.hint ||= "if esq was restarted, reload this page";
    notify(notice, error);
    unreachable = true;
  }
});
