// Checks a receipt step by step, trusting nothing but the key.
import { at, canonical, parse } from "./json.js";
import * as tlog from "./tlog.js";

/**
 * @import { Json, JsonObject } from "./json.js"
 * @typedef {{ proofHash: string, proved: tlog.Proved, handovers: tlog.Proved[], key: tlog.Key,
 *   request?: JsonObject, reply?: JsonObject }} Evidence
 * @typedef {{ title: string, state: "passed" | "failed" | "skipped", note: string }} Step
 */

export const titles = {
  leaf: "Leaf hash",
  inclusion: "Inclusion in the log",
  signature: "Checkpoint signature",
  request: "Request digest",
  reply: "Reply digest",
  payment: "Payment",
};

/** The members of every reply that no digest covers, and that are checked in other ways. */
const compared = ["jobId", "proofHash", "proofSalt", "paymentProtocol", "charged"];
const envelope = [...compared, "replayed", "latencyMs"];
/** What an operation adds to the envelope. */
const extraEnvelope = new Map([
  ["sandbox.run", ["state", "receipt"]],
  ["credits", ["apiKey", "balance"]],
  ["sandbox_start", ["sessionToken", "session_token"]],
]);
/** The operations whose request digest covers their session's id too. */
const inSession = ["sandbox_exec", "sandbox_code", "sandbox_extend", "sandbox_port", "sandbox_snapshot"];

/** @param {Json} entry */
const envelopeOf = (entry) => [...envelope, ...(extraEnvelope.get(String(at(entry, "operation"))) ?? [])];

const brief = (/** @type {string} */ hex) => `${hex.slice(0, 10)}…${hex.slice(-6)}`;
const count = (/** @type {number} */ n, /** @type {string} */ one, many = `${one}s`) =>
  `${n} ${n === 1 ? one : many}`;

/** @param {Evidence} evidence */
async function checkLeaf({ proofHash, proved }) {
  const hash = `0x${tlog.toHex(await tlog.leafHash(proved.receipt))}`;
  if (hash !== proofHash) throw new tlog.Mismatch(`The receipt hashes to ${brief(hash)} instead.`);
  return `The receipt hashes to ${brief(hash)}`;
}

/** @param {Evidence} evidence */
async function checkInclusion({ proved }) {
  const proof = tlog.parseProof(proved.tlogProof);
  if (!(await tlog.includes(await tlog.leafHash(proved.receipt), proof))) {
    throw new tlog.Mismatch("The proof does not lead from this receipt to the root.");
  }
  const { index, path, checkpoint } = proof;
  return `Entry ${index + 1n} of ${checkpoint.size}, ${count(path.length, "hash", "hashes")} from the root`;
}

/** @param {Evidence} evidence */
async function checkSignature({ proved, handovers, key }) {
  const chain = await tlog.followHandovers(key, handovers);
  const signer = await tlog.signerOf(tlog.parseProof(proved.tlogProof).checkpoint, chain);
  const hops = chain.findIndex((link) => link.key === signer);
  const descent = hops > 0 ? `, ${count(hops, "handover")} from key ${key.id}` : "";
  return `Ed25519, by key ${signer.id}${descent}`;
}

/**
 * @param {"request" | "reply"} what
 * @param {Json} covered
 * @param {Json} entry
 * @param {JsonObject} reply
 */
async function checkDigest(what, covered, entry, reply) {
  const salt = String(reply.get("proofSalt"));
  if (!/^0x[0-9a-f]{64}$/.test(salt)) throw new tlog.Mismatch("The reply has no proofSalt.");
  const digest = `0x${tlog.toHex(await tlog.sha256(tlog.fromHex(salt.slice(2)), canonical(covered)))}`;
  if (digest !== at(entry, `${what}Digest`)) {
    throw new tlog.Mismatch(`This is not the ${what} that the receipt covers.`);
  }
  return `Salted, it hashes to ${brief(digest)}`;
}

/** @param {Evidence} evidence */
async function checkRequest({ proved, request, reply }) {
  if (!request || !reply) return undefined;
  const entry = parse(proved.receipt);
  const operation = at(entry, "operation");
  const covered = new Map([["operation", operation], ["request", request]]);
  if (inSession.includes(String(operation))) covered.set("sessionId", at(reply, "sessionId"));
  return checkDigest("request", covered, entry, reply);
}

/** @param {Evidence} evidence */
async function checkReply({ proofHash, proved, reply }) {
  if (!reply) return undefined;
  const entry = parse(proved.receipt);
  if (reply.get("proofHash") !== proofHash || reply.get("jobId") !== at(entry, "jobId")) {
    throw new tlog.Mismatch("This is the reply of another job.");
  }
  const leftOut = envelopeOf(entry);
  const covered = new Map([...reply].filter(([name]) => !leftOut.includes(name)));
  return checkDigest("reply", covered, entry, reply);
}

/**
 * No digest covers the envelope, but the receipt has the payment too. A member that the reply
 * lacks claims nothing.
 * @param {Evidence} evidence
 */
async function checkPayment({ proved, reply }) {
  if (!reply) return undefined;
  const payment = at(parse(proved.receipt), "payment");
  const amountAtomic = at(payment, "amount");
  /** @type {[string, Json][]} */
  const logged = [
    ["paymentProtocol", at(payment, "protocol")],
    ["charged", amountAtomic !== "0"],
    ["receipt.customerCharge", new Map(Object.entries({ amountAtomic, asset: "USDC", decimals: 6 }))],
  ];
  for (const [path, value] of logged) {
    const said = at(reply, ...path.split("."));
    if (said === null || canonical(said) === canonical(value)) continue;
    throw new tlog.Mismatch(`The reply’s ${path} differs from the receipt, which has ${canonical(value)}.`);
  }
  return "The reply agrees with the receipt";
}

/**
 * The members of the reply that no check can say anything about.
 * @param {Evidence} evidence
 */
export function uncoveredFields({ proved, reply }) {
  return envelopeOf(parse(proved.receipt))
    .filter((name) => !compared.includes(name) && at(reply ?? null, name) !== null)
    .map((name) => (name === "receipt" ? "receipt (but for its customerCharge)" : name));
}

/**
 * Each check gives a note, or nothing if it has nothing to check. The first failure ends them.
 * @param {Evidence} evidence
 */
export async function verify(evidence) {
  const checks = /** @type {const} */ ([
    [titles.leaf, checkLeaf],
    [titles.inclusion, checkInclusion],
    [titles.signature, checkSignature],
    [titles.request, checkRequest],
    [titles.reply, checkReply],
    [titles.payment, checkPayment],
  ]);
  /** @type {Step[]} */
  const steps = [];
  let failed = false;
  for (const [title, check] of checks) {
    try {
      const note = failed ? undefined : await check(evidence);
      steps.push({ title, state: note ? "passed" : "skipped", note: note ?? "" });
    } catch (error) {
      if (!(error instanceof tlog.Mismatch)) throw error;
      steps.push({ title, state: "failed", note: error.message });
      failed = true;
    }
  }
  return steps;
}
