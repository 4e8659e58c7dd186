// The form that checks a receipt.
import { read } from "./api.js";
import { byId, messageOf } from "./dom.js";
import { parse } from "./json.js";
import { printBlank, printedVerdict, printReceipt, printRefusal, revealVerdict } from "./slip.js";
import { followHandovers, parseKey } from "./tlog.js";
import { titles, verify } from "./verify.js";

/**
 * @import { Stats } from "./api.js"
 * @import { Proved } from "./tlog.js"
 * @import { Evidence } from "./verify.js"
 */

const form = byId("verify-form", HTMLFormElement);
const hashField = byId("proof-hash", HTMLInputElement);
const requestField = byId("request", HTMLTextAreaElement);
const replyField = byId("reply", HTMLTextAreaElement);
const logKeyField = byId("log-key", HTMLInputElement);
const pinName = `tollbox.logKey:${location.pathname}`;

// Counts edits and checks, so that no verdict is ever shown beside other evidence than its own.
let version = 0;
/** The fields that were edited since the last check. @type {Set<EventTarget | null>} */
const edited = new Set();
/** The key that this browser took from an earlier check. */
let remembered = "";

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

/** @param {unknown} proofHash as people paste it */
const digitsOf = (proofHash) => /^"?(?:0x)?([0-9a-f]{64})"?,?$/.exec(String(proofHash).trim().toLowerCase())?.[1];

const serversKey = async () => /** @type {Stats} */ (await read("/stats")).logKey;

/** Once an edit names another job, the fields that are left over from the last one are emptied. */
function dropLeftovers() {
  // The envelope comes last, after any output that may have a member of the same name.
  const inReply = [...replyField.value.matchAll(/"proofHash"\s*:\s*("\w+")/g)].at(-1)?.[1];
  const [typed, replied] = [digitsOf(hashField.value), digitsOf(inReply)];
  if (!typed || !replied || typed === replied || edited.has(hashField) === edited.has(replyField)) return;
  for (const field of [hashField, requestField, replyField]) if (!edited.has(field)) field.value = "";
}

async function gather() {
  if (!isSecureContext) {
    throw new Error("Browsers check signatures only over HTTPS or on localhost. Use tollbox verify.");
  }
  const [request, reply] = [objectIn(requestField, "request"), objectIn(replyField, "reply")];
  if (request && !reply) throw new Error("Give the reply too: it holds the request’s salt.");
  const digits = digitsOf(hashField.value.trim() || reply?.get("proofHash"));
  if (!digits) throw new Error("A proofHash is 0x and 64 hex digits. Every job’s reply has one.");

  const key = await parseKey(logKeyField.value.trim() || (await serversKey()));
  /** @type {[Proved, { handovers: Proved[] }]} */
  const [proved, { handovers }] = await Promise.all([read(`/proofs/0x${digits}`), read("/log/handovers")]);
  return { proofHash: `0x${digits}`, proved, handovers, key, request, reply };
}

/**
 * Whether the server has a key now that does not descend from the one that was remembered.
 * @param {Evidence} evidence
 */
async function isAnotherLog({ key, handovers }) {
  if (key.text !== remembered) return false;
  const [chain, current] = await Promise.all([followHandovers(key, handovers), serversKey()]);
  return !chain.some((link) => link.key.text === current);
}

function trustNewKey() {
  logKeyField.value = "";
  void check().then(revealVerdict);
}

/** Gives the verdict, or nothing if the evidence has changed meanwhile. */
async function check() {
  const mine = ++version;
  edited.clear();
  printBlank("Checking", "Fetching the proof.");
  try {
    const evidence = await gather();
    const steps = await verify(evidence);
    const failed = steps.find(({ state }) => state === "failed");
    const anotherLog = failed?.title === titles.signature && (await isAnotherLog(evidence));
    if (mine !== version) return undefined;
    if (failed) {
      printRefusal(steps, anotherLog ? trustNewKey : undefined);
      // The request, the reply or the key may be what is wrong.
      if (!anotherLog) byId("evidence", HTMLDetailsElement).open = true;
    } else {
      printReceipt(steps, evidence, !logKeyField.value.trim());
      logKeyField.value = remembered = evidence.key.text;
      withStorage((storage) => storage.setItem(pinName, remembered));
    }
  } catch (error) {
    if (mine !== version) return undefined;
    printBlank("Not checked", messageOf(error), "bad");
  }
  return printedVerdict();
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
  void checkReceipt(location.hash.slice(1)).then(revealVerdict);
}

export function startViewer() {
  withStorage((storage) => (logKeyField.value = remembered = storage.getItem(pinName) ?? ""));
  clearSlip();
  form.addEventListener("input", ({ target }) => {
    version++;
    edited.add(target);
    printBlank("Receipt", "Press Verify to check it.");
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    dropLeftovers();
    void check().then(revealVerdict);
  });
  addEventListener("hashchange", checkLinkedReceipt);
}
