// The form that runs a tool or code.
import { keyField, Refusal, runJob, server } from "./api.js";
import { showCurl } from "./curl.js";
import { byId, h, messageOf } from "./dom.js";
import { editors } from "./editors.js";
import { parse, pretty } from "./json.js";
import { clearOutput, linkToSlip, show, showReply } from "./output.js";
import { runInSession, sessionId } from "./session.js";
import { checkReceipt, clearSlip } from "./viewer.js";

/** @import { Job, Operation } from "./api.js" */

const form = byId("run-form", HTMLFormElement);
const choice = byId("operation", HTMLSelectElement);
const input = byId("input", HTMLTextAreaElement);
const mode = byId("mode", HTMLSelectElement);
const language = byId("language", HTMLSelectElement);
const seconds = byId("seconds", HTMLInputElement);
const button = byId("run-button", HTMLButtonElement);

/** All that the catalog has. @type {Operation[]} */
let operations = [];
/** What was typed for each operation. @type {Map<string, string>} */
const drafts = new Map();

const named = (/** @type {string} */ wanted) => operations.find(({ name }) => name === wanted);
const chosen = () => named(choice.value);
const inSession = (/** @type {Operation} */ { route }) => route.includes("{id}");
const isDryRun = (/** @type {Operation} */ { isTool, hasRealRun }) => isTool && (!hasRealRun || mode.value === "dry");

/** @param {Operation} operation */
function costOf(operation) {
  if (isDryRun(operation)) return "A dry run is free, and has no outside effect.";
  const prices = operation.prices.filter((price) => price.class !== "tool_dry_run");
  if (prices.length === 0) return "";
  const start = inSession(operation) && !sessionId() && named("sandbox_start")?.prices[0];
  const more = start ? `, and $${start.amount} to start a session` : "";
  return `${prices.map(({ amount }) => `$${amount}`).join(" or ")}${more}, unless the key is internal.`;
}

/**
 * JSON goes as it was typed, so that its numbers are not rounded.
 * @param {Operation} operation
 * @returns {Job}
 */
function jobFor(operation) {
  const { name, isTool, route } = operation;
  const [editor, typed] = [editors.get(name), input.value.trim()];
  const tool = `"tool": {"name": "${name}", "args": ${typed}}`;
  if (isDryRun(operation)) return { route: "/exec/simulate", body: `{${tool}}`, withKey: server.needsKey };
  if (isTool) return { route, body: `{${tool}, "dryRun": false}`, withKey: true };
  if (!editor?.field) return { route, body: typed, withKey: true };
  const body = JSON.stringify({
    [editor.field]: input.value,
    language: inSession(operation) ? language.value : undefined,
    timeout_ms: editor.timed && seconds.value ? Math.round(seconds.valueAsNumber * 1000) : undefined,
  });
  return { route, body, withKey: true };
}

/**
 * A control that is out of sight is also disabled, so that it cannot hold up the form.
 * @param {HTMLInputElement | HTMLSelectElement} control
 * @param {boolean} wanted
 */
function reveal(control, wanted) {
  control.disabled = byId(`${control.id}-field`, HTMLElement).hidden = !wanted;
}

/** Brings all that follows from the form's values up to date. */
function refresh() {
  const operation = chosen();
  if (!operation) return;
  const job = jobFor(operation);
  reveal(mode, operation.isTool && operation.hasRealRun);
  reveal(language, inSession(operation));
  reveal(seconds, editors.get(operation.name)?.timed ?? false);
  reveal(keyField, job.withKey);
  byId("cost", HTMLElement).textContent = costOf(operation);
  byId("session", HTMLElement).hidden = !inSession(operation) || !sessionId();
  showCurl({ ...job, route: job.route.replace("{id}", sessionId() ?? "{id}") });
}

function showChosen() {
  const operation = chosen();
  if (!operation) return;
  const { name, description, example } = operation;
  const editor = editors.get(name);
  byId("about", HTMLElement).textContent = description;
  byId("input-label", HTMLElement).textContent = editor?.label ?? "Arguments, as JSON";
  const sample = editor?.sample ?? pretty(parse(JSON.stringify(example.tool?.args ?? example)));
  input.value = drafts.get(name) ?? sample;
  clearOutput();
  refresh();
}

/** @param {Operation} operation */
async function run(operation) {
  if (!editors.get(operation.name)?.field) parse(input.value.trim());
  const job = jobFor(operation);
  show("running", "…", "");
  const reply = await (inSession(operation) ? runInSession(job.route, job.body) : runJob(job));
  showReply(operation, reply);
  byId("result", HTMLElement).scrollIntoView({ block: "nearest" });
  const verdict = await checkReceipt(JSON.parse(reply).proofHash, job.body, pretty(parse(reply)));
  if (verdict) linkToSlip(verdict);
}

/** @param {unknown} error */
function showFailure(error) {
  if (!(error instanceof Refusal)) {
    return show(error instanceof SyntaxError ? "not JSON" : "no result", messageOf(error));
  }
  const { code = "", proofHash } = error.problem;
  const advice = error.status === 402 ? "This page pays only with a key that has funds." : error.advice;
  show(`${error.status} ${code}`, error.message, "bad", advice);
  // A denial is in the log too.
  if (proofHash) void checkReceipt(proofHash);
}

/** @param {import("./api.js").Catalog} catalog */
export function offer(catalog) {
  operations = catalog.operations;
  const group = (/** @type {string} */ label, /** @type {Operation[]} */ members) =>
    h("optgroup", { label }, ...members.map(({ name }) => new Option(name)));
  choice.replaceChildren(
    group("Tools", operations.filter(({ isTool }) => isTool)),
    group("Code, with a key", [...editors.keys()].flatMap((name) => named(name) ?? [])),
  );
  if (named("math_compute")) choice.value = "math_compute";
  byId("buy-key", HTMLElement).hidden = !named("credits");
  byId("job", HTMLElement).hidden = byId("shell", HTMLElement).hidden = input.disabled = false;
  button.textContent = "Run";
  showChosen();
}

export function askForKey() {
  reveal(keyField, true);
  button.textContent = "Unlock";
}

/** @param {() => Promise<void>} load what the button does until there is something to run */
export function startRunner(load) {
  input.disabled = true;
  choice.addEventListener("change", showChosen);
  input.addEventListener("input", () => drafts.set(choice.value, input.value));
  form.addEventListener("input", refresh);
  addEventListener("session", refresh);
  input.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // A disabled button would lose the keyboard's focus.
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    // A result is never shown under another operation's name.
    choice.disabled = true;
    const operation = chosen();
    if (operation) clearSlip();
    void (operation ? run(operation) : load()).catch(showFailure).finally(() => {
      choice.disabled = false;
      form.ariaBusy = "false";
      dispatchEvent(new Event("ran"));
    });
  });
}
