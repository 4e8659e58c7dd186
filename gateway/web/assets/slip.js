// Prints a check's outcome as a till receipt.
import { byId, definitions, h } from "./dom.js";
import { at, parse, pretty } from "./json.js";
import { titles, uncoveredFields } from "./verify.js";

/**
 * @import { Json } from "./json.js"
 * @import { Evidence, Step } from "./verify.js"
 */

const slip = byId("slip", HTMLElement);
const marks = { passed: "✓ ok", failed: "✗ failed", skipped: "not checked" };

/**
 * @param {string} word
 * @param {string} meaning
 */
const verdict = (word, meaning, tone = "") =>
  h("p", { className: "verdict" }, h("strong", { className: tone }, word), h("span", {}, meaning));

/** @param {Step[]} steps */
function listOf(steps) {
  const items = steps.map(({ title, state, note }) =>
    h("li", { className: state }, h("span", {}, title), h("b", {}, marks[state]), h("small", {}, note)),
  );
  return h("ol", { className: "steps" }, ...items);
}

/** @param {Json} entry */
function paymentOf(entry) {
  const [amount, protocol] = [at(entry, "payment", "amount"), at(entry, "payment", "protocol")];
  if (amount === null) return null;
  if (amount === "0") return "free";
  const dollars = (Number(amount) / 1e6).toFixed(6).replace(/0{1,4}$/, "");
  // Only a settlement says that the money arrived.
  return `$${dollars} ${at(entry, "kind") === "settlement" ? "paid" : "authorized"} by ${protocol}`;
}

/** @param {Json} entry */
function factsOf(entry) {
  const kind = at(entry, "kind");
  const facts = Object.entries({
    Entry: kind === "job" ? null : kind,
    Operation: at(entry, "operation"),
    Code: at(entry, "code"),
    Time: String(at(entry, "time")).replace("T", " ").replace(/\.\d+Z$/, " UTC"),
    "Ran in": at(entry, "launcher"),
    Payment: paymentOf(entry),
  }).filter(([, value]) => value !== null);
  return h("dl", { className: "facts" }, ...definitions(facts.map(([name, value]) => [name, `${value}`])));
}

/**
 * A slip on which nothing was checked.
 * @param {string} word
 * @param {string} meaning
 */
export function printBlank(word, meaning, tone = "") {
  /** @type {Step[]} */
  const steps = Object.values(titles).map((title) => ({ title, state: "skipped", note: "" }));
  slip.replaceChildren(h("div", {}, verdict(word, meaning, tone), listOf(steps)));
}

/**
 * A receipt's own words are not shown, since a step failed.
 * @param {Step[]} steps
 * @param {() => void} [trustNewKey] given if the cause is that the server has another key now
 */
export function printRefusal(steps, trustNewKey) {
  const newKey =
    "This browser remembers the key of an earlier log at this address, and the server has another now, as " +
    "after a start with a new data folder. If you expect that, trust the new key. If not, ask the operator.";
  const heading = verdict("Refused", trustNewKey ? newKey : "The evidence does not hold.", "bad");
  if (trustNewKey) heading.append(h("button", { type: "button", onclick: trustNewKey }, "Trust the new key"));
  slip.replaceChildren(h("div", {}, heading, listOf(steps)));
}

/**
 * @param {Step[]} steps of which none failed
 * @param {Evidence} evidence
 * @param {boolean} keyIsServers whether the key was taken on trust just now
 */
export function printReceipt(steps, evidence, keyIsServers) {
  const under = keyIsServers ? "with the server’s own key" : "with the key pinned here";
  const heading = steps.every(({ state }) => state === "passed")
    ? verdict("Verified", `In this browser, ${under}.`, "good")
    : verdict("In the log", `Proved ${under}. A job’s request and reply would show what it covers.`);
  const entry = parse(evidence.proved.receipt);
  const uncovered = uncoveredFields(evidence).join(", ");
  const caveat = uncovered ? [h("p", { className: "uncovered" }, `No receipt covers the reply’s ${uncovered}.`)] : [];
  const whole = h("details", {}, h("summary", {}, "The whole entry"), h("pre", {}, pretty(entry)));
  slip.replaceChildren(h("div", {}, heading, factsOf(entry), listOf(steps), ...caveat, whole));
}

/** The word at the slip's top. */
export const printedVerdict = () => slip.querySelector(".verdict strong")?.textContent;

/** Scrolls as little as it takes. */
export const revealVerdict = () => slip.querySelector(".verdict")?.scrollIntoView({ block: "nearest" });
