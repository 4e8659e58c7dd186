// Shows what a job gave.
import { byId, h } from "./dom.js";
import { editors } from "./editors.js";
import { fileView } from "./files.js";
import { at, parse } from "./json.js";
import { outcomeOf } from "./outcome.js";
import { terminalText } from "./terminal.js";

/**
 * @import { Operation } from "./api.js"
 * @import { Text } from "./outcome.js"
 */

const result = byId("result", HTMLElement);

/** For each limit: what happened, and what the code can do about it. */
const limits = new Map([
  ["wall_time", ["timed out", "It ran out of time, and was stopped."]],
  ["cpu", ["timed out", "It used up its CPU time, and was stopped."]],
  ["memory", ["out of memory", "It used all of its memory, and was stopped. Work on less data at a time."]],
  ["processes", ["too many processes", "It started too many processes or threads. Run fewer at once."]],
  ["disk", ["disk full", "It filled its disk. Write less, or delete files as you go."]],
  ["output", ["too much output", "It printed too much, and was stopped. Print less."]],
]);

/** @param {Text} part */
function textView({ text, label }) {
  // It may scroll, so the keyboard must reach it.
  const body = h("pre", { tabIndex: 0 }, ...terminalText(text));
  return label ? h("figure", { className: label }, h("figcaption", {}, label), body) : body;
}

/**
 * @param {{ heading: string, tone: string, aside?: string }} top
 * @param {Node[]} content
 */
function fill({ heading, tone, aside = "" }, ...content) {
  const top = h("header", {}, h("span", { className: tone }, heading), h("span", {}, aside));
  result.replaceChildren(h("div", { className: "output" }, top, ...content));
}

/** @param {string} sentence */
const noteView = (sentence) => h("p", { className: "note" }, sentence);

/**
 * A message of the page's own, in place of a result.
 * @param {string} heading
 * @param {string} text
 */
export function show(heading, text, tone = "bad", advice = "") {
  fill({ heading, tone }, textView({ text }), ...(advice ? [noteView(advice)] : []));
}

export const clearOutput = () => result.replaceChildren();

/**
 * @param {Operation} operation
 * @param {string} replyText
 */
export function showReply(operation, replyText) {
  const reply = parse(replyText);
  const { status, parts, notes } = outcomeOf(operation, reply);
  const [exitCode, truncated] = [at(status, "exitCode"), at(status, "truncated")];
  const [stopped, why] = limits.get(String(at(status, "limitExceeded"))) ?? [];
  const cure = stopped === "timed out" ? editors.get(operation.name)?.moreTime : undefined;
  if (truncated) notes.unshift("The output was too long, and only its start was kept.");
  if (why) notes.unshift(cure ? `${why} ${cure}` : why);

  const succeeded = !stopped && (exitCode === 0n || at(reply, "success") === true);
  const failed = stopped ?? at(reply, "error_type") ?? (exitCode === null ? "failed" : `exit code ${exitCode}`);
  const aside = `${at(reply, "dryRun") ? "dry run · " : ""}${at(reply, "latencyMs")} ms`;
  if (parts.length === 0) parts.push({ text: "(no output)" });
  fill(
    { heading: succeeded ? "completed" : `${failed}`, tone: succeeded ? "good" : "bad", aside },
    ...notes.map(noteView),
    ...parts.map((part) => ("text" in part ? textView(part) : fileView(part.name, part.bytes))),
  );
}

/**
 * On a narrow screen the slip is far below the output.
 * @param {string} verdict
 */
export function linkToSlip(verdict) {
  result.append(h("a", { className: "to-slip hint", href: "#slip" }, `Receipt: ${verdict.toLowerCase()} ↓`));
}
