// Shows what a job gave.
import { byId, h } from "./dom.js";
import { at, parse, pretty } from "./json.js";
import { fromBase64 } from "./tlog.js";

/** @import { Json } from "./json.js" */

const result = byId("result", HTMLElement);

/** @param {Json} value */
const asText = (value) => (typeof value === "string" ? value : pretty(value));

/** @param {Json} encoded */
const decoded = (encoded) => new TextDecoder().decode(fromBase64(String(encoded)));

/**
 * @param {Json} reply
 * @returns {{ outcome: Json, texts: Json[] }} where the exit code is, and all that is to be read
 */
function partsOf(reply) {
  const value = at(reply, "result");
  if (at(reply, "tool") !== null) {
    return { outcome: value, texts: [at(value, "error") ?? asText(at(value, "output"))] };
  }
  if (at(reply, "execution") !== null) {
    const outcome = at(value, "output");
    return { outcome, texts: [decoded(at(outcome, "stdoutBase64")), decoded(at(outcome, "stderrBase64"))] };
  }
  return { outcome: reply, texts: [at(reply, "stdout"), at(reply, "stderr"), at(reply, "error"), value] };
}

/**
 * @param {string} heading
 * @param {string} text
 */
export function show(heading, text, tone = "bad", aside = "") {
  const top = h("p", {}, h("span", { className: tone }, heading), h("span", {}, aside));
  // It may scroll, so the keyboard must reach it.
  result.replaceChildren(h("div", { className: "output" }, top, h("pre", { tabIndex: 0 }, text)));
}

export const clearOutput = () => result.replaceChildren();

/** @param {string} replyText */
export function showReply(replyText) {
  const reply = parse(replyText);
  const { outcome, texts } = partsOf(reply);
  const [exitCode, limit] = [at(outcome, "exitCode"), at(outcome, "limitExceeded")];
  const succeeded = exitCode === 0n || at(reply, "success") === true;
  const heading = [
    succeeded ? "completed" : (at(reply, "error_type") ?? `exit code ${exitCode}`),
    limit && `stopped by ${limit}`,
    at(outcome, "truncated") && "truncated",
  ];
  const lines = texts.filter((text) => text !== null && text !== "").map(asText);
  show(
    heading.filter(Boolean).join(" · "),
    lines.map((text) => text.replace(/\n$/, "")).join("\n") || "(no output)",
    succeeded ? "good" : "bad",
    `${at(reply, "latencyMs")} ms`,
  );
}
