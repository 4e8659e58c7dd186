// The form that checks a receipt.
import { read } from "./api.js";
import { byId, messageOf } from "./dom.js";
import { parse } from "./json.js";
import { printBlank, printSteps } from "./slip.js";
import { parseKey } from "./tlog.js";
import { verify } from "./verify.js";

/**
 * @import { Stats } from "./api.js"
 * @import { Proved } from "./tlog.js"
 */

const form = byId("verify-form", HTMLFormElement);
const hashField = byId("proof-hash", HTMLInputElement);
const requestField = byId("request", HTMLTextAreaElement);
const replyField = byId("reply", HTMLTextAreaElement);
const logKeyField = byId("log-key", HTMLInputElement);
const pinName = `tollbox.logKey:${location.pathname}`;

// Counts edits and checks, so that no verdict is ever shown beside other evidence than its own.
let version = 0;

/**
 * A browser may refuse storage. The pin then lasts as long as the page.
 * @param {(storage: Storage) => void} use
 */
function withStorage(use) {
  try {
    use(localStorage);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

/**
 * @param {HTMLTextAreaElement} field
 * @param {string} name
 */
function objectIn(field, name) {
  if (!field.value.trim()) return undefined;
  try {
    const value = parse(field.value.trim());
    if (value instanceof Map) return value;
  } catch (cause) {
    throw new Error(`The ${name} is not JSON. ${messageOf(cause)}`, { cause });
  }
  throw new Error(`The ${name} must be a JSON object.`);
}

async function gather() {
  if (!isSecureContext) {
    throw new Error("Browsers check signatures only over HTTPS or on localhost. Use tollbox verify.");
  }
  const [request, reply] = [objectIn(requestField, "request"), objectIn(replyField, "reply")];
  if (request && !reply) throw new Error("Give the reply too: it holds the request’s salt.");
  const typed = hashField.value.trim() || String(reply?.get("proofHash"));
  const digits = /^"?(?:0x)?([0-9a-f]{64})"?,?$/.exec(typed.toLowerCase())?.[1];
  if (!digits) throw new Error("A proofHash is 0x and 64 hex digits. Every job’s reply has one.");

  const pinned = logKeyField.value.trim();
  const key = await parseKey(pinned || /** @type {Stats} */ (await read("/stats")).logKey);
  /** @type {[Proved, { handovers: Proved[] }]} */
  const [proved, { handovers }] = await Promise.all([read(`/proofs/0x${digits}`), read("/log/handovers")]);
  return { proofHash: `0x${digits}`, proved, handovers, key, request, reply };
}

async function check() {
  const mine = ++version;
  printBlank("Checking", "Fetching the proof.");
  try {
    const evidence = await gather();
    const steps = await verify(evidence);
    if (mine !== version) return;
    printSteps(steps, evidence.proved.receipt, !logKeyField.value.trim());
    if (steps.some(({ state }) => state === "failed")) {
      // The request, the reply or the key may be what is wrong.
      byId("evidence", HTMLDetailsElement).open = true;
      return;
    }
    logKeyField.value = evidence.key.text;
    withStorage((storage) => storage.setItem(pinName, evidence.key.text));
  } catch (error) {
    if (mine === version) printBlank("Not checked", messageOf(error), "bad");
  }
}

export function clearSlip() {
  version++;
  printBlank("Receipt", "Run something, or paste a proofHash.");
}

/** Fills in the form, and checks it. */
export function checkReceipt(proofHash = "", request = "", reply = "") {
  [hashField.value, requestField.value, replyField.value] = [proofHash, request, reply];
  return check();
}

/** A link such as /#0x5b1e… names a receipt. */
export function checkLinkedReceipt() {
  if (!location.hash.startsWith("#0x")) return;
  form.scrollIntoView();
  void checkReceipt(location.hash.slice(1));
}

export function startViewer() {
  withStorage((storage) => (logKeyField.value = storage.getItem(pinName) ?? ""));
  clearSlip();
  form.addEventListener("input", () => {
    version++;
    printBlank("Receipt", "Press Verify to check it.");
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    void check();
  });
  addEventListener("hashchange", checkLinkedReceipt);
}
