// Reads each operation's own form of reply into the one form that the page shows.
import { at, pretty } from "./json.js";
import { fromBase64 } from "./tlog.js";

/**
 * @import { Json } from "./json.js"
 * @typedef {{ text: string, label?: string }} Text
 * @typedef {{ name: string, bytes: Uint8Array }} Attachment
 * @typedef {{ status: Json, parts: (Text | Attachment)[], notes: string[] }} Outcome
 *   `status` is the object that has the exit code and the limit.
 */

/** @param {Json} value */
const itemsOf = (value) => (Array.isArray(value) ? value : []);

/**
 * @param {Json} value
 * @param {string} [label]
 * @returns {Text[]}
 */
function text(value, label) {
  if (value === null || value === "") return [];
  return [{ text: typeof value === "string" ? value : pretty(value), label }];
}

/**
 * Code can write its own report, so what claims to be base64 may not be.
 * @param {string} name
 * @param {Json} base64
 * @returns {(Text | Attachment)[]}
 */
function file(name, base64) {
  try {
    return typeof base64 === "string" ? [{ name, bytes: fromBase64(base64) }] : [];
  } catch {
    return text(`${name} is not base64.`, "error");
  }
}

/** @param {Json} base64 */
const decoded = (base64) => new TextDecoder().decode(fromBase64(String(base64)));

/** An error is a sentence, or an exception with its parts. */
function failure(/** @type {Json} */ error) {
  const [name, value, traceback] = ["name", "value", "traceback"].map((part) => at(error, part));
  return text(traceback || (name ? `${name}: ${value}` : error), "error");
}

/** @type {(reply: Json) => Outcome} */
function ofTool(reply) {
  const status = at(reply, "result");
  const [error, output] = [at(status, "error"), at(status, "output")];
  return { status, parts: error ? failure(error) : text(output ?? "null"), notes: [] };
}

/** @type {(reply: Json) => Outcome} */
function ofSandboxRun(reply) {
  const status = at(reply, "result", "output");
  const missing = at(status, "missingArtifacts");
  const parts = [
    ...text(decoded(at(status, "stdoutBase64"))),
    ...text(decoded(at(status, "stderrBase64")), "stderr"),
    ...itemsOf(at(status, "artifacts")).flatMap((each) => file(`${at(each, "path")}`, at(each, "contentBase64"))),
  ];
  const notes = [...(missing instanceof Map ? missing : [])].map(([path, why]) => `${path} was not returned: ${why}`);
  return { status, parts, notes };
}

/**
 * The richest form that is safe to show. HTML never is.
 * @param {Json} result
 * @param {number} index
 */
function cellResult(result, index) {
  const name = `figure-${index + 1}`;
  const [format, svg] = [["png", "jpeg"].find((each) => at(result, each)), at(result, "svg")];
  if (format) return file(`${name}.${format}`, at(result, format));
  if (svg) return [{ name: `${name}.svg`, bytes: new TextEncoder().encode(`${svg}`) }];
  return text(at(result, "text") ?? at(result, "markdown") ?? at(result, "json") ?? at(result, "html"));
}

/** @type {(reply: Json) => Outcome} */
function ofBrowser(reply) {
  const logged = itemsOf(at(reply, "console")).map((line) => `${at(line, "type")}: ${at(line, "text")}`);
  const parts = [
    ...failure(at(reply, "error")),
    ...text(at(reply, "result"), "result"),
    ...file("screenshot.png", at(reply, "screenshot")),
    ...file("page.pdf", at(reply, "pdf")),
    ...text(at(reply, "title"), "title"),
    ...text(at(reply, "text"), "text"),
    ...text(at(reply, "html"), "html"),
    ...text(logged.join("\n"), "console"),
  ];
  return { status: reply, parts, notes: [] };
}

/** @type {(reply: Json) => Outcome} */
function ofCode(reply) {
  const parts = [
    ...text(at(reply, "stdout")),
    ...text(at(reply, "stderr"), "stderr"),
    ...text(at(reply, "result")),
    ...itemsOf(at(reply, "results")).flatMap(cellResult),
    ...failure(at(reply, "error")),
  ];
  return { status: reply, parts, notes: [] };
}

/**
 * @param {{ name: string, isTool: boolean }} operation
 * @param {Json} reply
 */
export function outcomeOf({ name, isTool }, reply) {
  const read = isTool ? ofTool : name === "sandbox.run" ? ofSandboxRun : name === "browser" ? ofBrowser : ofCode;
  const outcome = read(reply);
  const warnings = new Set([reply, outcome.status].flatMap((holder) => itemsOf(at(holder, "warnings"))));
  outcome.notes.push(...[...warnings].map(String));
  return outcome;
}
