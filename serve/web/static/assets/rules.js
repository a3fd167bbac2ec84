// What the proxy page needs to know about a policy's rules.

/** @typedef {{ origin?: string, tunnel?: string, public?: boolean, subdomains?: boolean }} Rule */
/** @typedef {{ allow: Rule[] }} Policy */

const PRIVATE_HOSTS = [
  /(^|\.)(localhost|internal)$/,
  /^(0|10|127|169\.254|172\.(1[6-9]|2\d|3[01])|192\.168)(\.\d+)+$/,
  /^100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7])(\.\d+)+$/,
  /^\[(?![23]\w{3}:)/,
];

/**
 * A policy has at most one rule of each name. The log spells an origin in the same way.
 * @param {Rule | null} rule as typed, so it may be anything
 */
function nameOf(rule) {
  if (rule?.public) return "public";
  return rule?.tunnel ? `tcp://${rule.tunnel}` : rule?.origin;
}

/**
 * @param {Rule} rule
 * @param {string} origin
 */
export function covers(rule, origin) {
  if (nameOf(rule) === origin) return true;
  if (!rule.origin || !rule.subdomains) return false;
  const [scheme, authority] = rule.origin.split("//");
  return origin.startsWith(`${scheme}//`) && origin.endsWith(`.${authority}`);
}

/**
 * Whether a rule that gives only the origin could let a request through.
 * @param {string} origin
 */
export function mayBePublic(origin) {
  const host = /^https?:\/\/(.*?)(:\d+)?$/.exec(origin)?.[1];
  return host !== undefined && !PRIVATE_HOSTS.some((pattern) => pattern.test(host));
}

/**
 * The edit, with each rule that it has left alone as that rule is now. All are policies as text.
 * @param {string} edit
 * @param {string} base what the edit started from
 * @param {string} now
 * @returns {string | null} null if the edit is not yet a policy
 */
export function mergeRules(edit, base, now) {
  /** @type {Policy | null} */
  let merged;
  try {
    merged = JSON.parse(edit);
  } catch {
    return null;
  }
  if (!Array.isArray(merged?.allow)) return null;

  /** @param {string} text */
  const byName = (text) => Map.groupBy(/** @type {Policy} */ (JSON.parse(text)).allow, nameOf);
  const [edited, before, after] = [byName(edit), byName(base), byName(now)];
  merged.allow = [...new Set([...edited.keys(), ...after.keys()])].flatMap((name) => {
    const leftAlone = JSON.stringify(edited.get(name)) === JSON.stringify(before.get(name));
    return (leftAlone ? after : edited).get(name) ?? [];
  });
  return JSON.stringify(merged, null, 2);
}
