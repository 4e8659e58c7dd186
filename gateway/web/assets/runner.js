// The form that runs a tool for free, or code with a key.
import { keyField, Refusal, runJob, server } from "./api.js";
import { byId, h, messageOf } from "./dom.js";
import { parse, pretty } from "./json.js";
import { clearOutput, show, showReply } from "./output.js";
import { toHex } from "./tlog.js";
import { checkReceipt, clearSlip } from "./viewer.js";

/** @import { Operation } from "./api.js" */

const form = byId("run-form", HTMLFormElement);
const choice = byId("operation", HTMLSelectElement);
const input = byId("input", HTMLTextAreaElement);
const button = byId("run-button", HTMLButtonElement);

/**
 * The operations that run code. Where there is a `field`, the input is its text and not JSON.
 * @type {Map<string, { label: string, field?: string, sample?: string }>}
 */
const editors = new Map([
  ["exec", { label: "Bash", field: "command", sample: "python3 -c 'print(6 * 7)'\nnode --version" }],
  ["tool_compute_sandbox", { label: "Python", field: "python_code", sample: "result = math.factorial(25)" }],
  ["sandbox.run", { label: "Request, as JSON" }],
]);

/** @type {Operation[]} */
let operations = [];
/** What was typed for each operation. @type {Map<string, string>} */
const drafts = new Map();
/** A job whose fate is not known. To run it again is to retry it, at no second charge. */
let unsettled = { job: "", idempotencyKey: "" };

const chosen = () => operations.find(({ name }) => name === choice.value);

/** @param {Operation} operation */
function costOf({ isTool, prices }) {
  if (isTool) return "Free, as a dry run.";
  if (prices.length === 0) return "";
  return `${prices.map(({ amount }) => `$${amount}`).join(" or ")}, unless the key is internal.`;
}

function showChosen() {
  const operation = chosen();
  if (!operation) return;
  const { name, description, example, isTool } = operation;
  const editor = editors.get(name);
  byId("about", HTMLElement).textContent = description;
  byId("input-label", HTMLElement).textContent = editor?.label ?? "Arguments, as JSON";
  byId("cost", HTMLElement).textContent = costOf(operation);
  keyField.required = server.needsKey || !isTool;
  byId("key-field", HTMLElement).hidden = !keyField.required;
  const sample = editor?.sample ?? pretty(parse(JSON.stringify(example.tool?.args ?? example)));
  input.value = drafts.get(name) ?? sample;
  showCurl(operation);
}

/**
 * JSON goes as it was typed, so that its numbers are not rounded.
 * @param {Operation} operation
 */
function requestFor({ name, isTool, route }) {
  const [field, typed] = [editors.get(name)?.field, input.value.trim()];
  if (!isTool) return { route, body: field ? JSON.stringify({ [field]: input.value }) : typed };
  return { route: "/exec/simulate", body: `{"tool": {"name": "${name}", "args": ${typed}}}` };
}

/** @param {Operation} operation */
function showCurl(operation) {
  const { route, body } = requestFor(operation);
  const quoted = (/** @type {string} */ text) => `'${text.replaceAll("'", String.raw`'\''`)}'`;
  const lines = [
    `curl ${quoted(new URL(`.${route}`, location.href).href)}`,
    keyField.required && `-H "X-API-Key: $TOLLBOX_API_KEY"`,
    `-H "Idempotency-Key: $(openssl rand -hex 16)"`,
    `-d ${quoted(body)}`,
  ];
  byId("curl", HTMLElement).textContent = lines.filter(Boolean).join(" \\\n  ");
}

/** @param {Operation} operation */
async function run(operation) {
  if (!editors.get(operation.name)?.field) parse(input.value.trim());
  const { route, body } = requestFor(operation);
  if (unsettled.job !== route + body) {
    unsettled = { job: route + body, idempotencyKey: toHex(crypto.getRandomValues(new Uint8Array(16))) };
  }
  const { idempotencyKey } = unsettled;
  show("running", "…", "");
  const reply = await runJob({ route, body, idempotencyKey, withKey: keyField.required });
  unsettled.job = "";
  showReply(reply);
  await checkReceipt(JSON.parse(reply).proofHash, body, pretty(parse(reply)));
}

/** @param {unknown} error */
function showFailure(error) {
  if (!(error instanceof Refusal)) {
    return show(error instanceof SyntaxError ? "not JSON" : "no result", messageOf(error));
  }
  if (error.status < 500) unsettled.job = "";
  const { code = "", proofHash } = error.problem;
  const advice = error.status === 402 ? "\n\nThis page pays only with a key that has funds." : "";
  show(`${error.status} ${code}`, error.message + advice);
  // A denial is in the log too.
  if (proofHash) void checkReceipt(proofHash);
}

/** @param {Operation[]} offered */
export function offer(offered) {
  operations = offered.filter(({ name, isTool }) => isTool || editors.has(name));
  const group = (/** @type {string} */ label, /** @type {boolean} */ tools) => {
    const members = operations.filter(({ isTool }) => isTool === tools);
    return h("optgroup", { label }, ...members.map(({ name }) => new Option(name)));
  };
  choice.replaceChildren(group("Tools", true), group("Code, with a key", false));
  if (operations.some(({ name }) => name === "math_compute")) choice.value = "math_compute";
  byId("key-hint", HTMLElement).textContent = server.needsKey
    ? "The page never stores it."
    : "From the operator, or from POST /credits. The page never stores it.";
  byId("job", HTMLElement).hidden = byId("shell", HTMLElement).hidden = input.disabled = false;
  button.textContent = "Run";
  clearOutput();
  showChosen();
}

export function askForKey() {
  byId("key-field", HTMLElement).hidden = false;
  byId("key-hint", HTMLElement).textContent = "This server is private. Its operator gives out the keys.";
  keyField.required = true;
  button.textContent = "Unlock";
}

/** @param {() => Promise<void>} load what the button does until there is something to run */
export function startRunner(load) {
  input.disabled = true;
  choice.addEventListener("change", showChosen);
  input.addEventListener("input", () => {
    const operation = chosen();
    drafts.set(choice.value, input.value);
    if (operation) showCurl(operation);
  });
  input.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // A disabled button would lose the keyboard's focus.
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    const operation = chosen();
    if (operation) clearSlip();
    void (operation ? run(operation) : load()).catch(showFailure).finally(() => {
      form.ariaBusy = "false";
      dispatchEvent(new Event("ran"));
    });
  });
}
