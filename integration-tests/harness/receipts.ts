// Checks receipts from the published formats alone, with none of the product's code.

import assert from "node:assert/strict";
import { createHash, createPublicKey, verify } from "node:crypto";

import canonicalize from "canonicalize";

import type { Client } from "./http.ts";

const envelopeFields = [
  "jobId",
  "proofHash",
  "proofSalt",
  "paymentProtocol",
  "charged",
  "replayed",
  "latencyMs",
];

type Json = Record<string, unknown>;

/** An entry of the log. Its other fields depend on its kind. */
export interface Entry extends Json {
  kind: string;
  jobId?: string;
  jobIds?: string[];
  payment?: Record<string, string>;
}

/** What GET /proofs/{proofHash} gives. */
export interface Proof {
  receipt: string;
  tlogProof: string;
}

function sha256(...parts: (string | Uint8Array)[]): Buffer {
  return parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();
}

const hex = (bytes: Buffer) => `0x${bytes.toString("hex")}`;
const base64 = (text = "") => Buffer.from(text, "base64");
const leafHash = (entry: string) => sha256(Buffer.of(0), entry);

export const proofHashOf = (entry: Entry) => hex(leafHash(canonicalize(entry) ?? ""));

/** A reply less its envelope, which is what its receipt covers. */
export function resultOf(reply: Json): Json {
  const extra = reply.productId === "sandbox.run" ? ["state", "receipt"] : [];
  if ("credited" in reply) extra.push("apiKey", "balance");
  if ("sessionId" in reply) extra.push("sessionToken");
  const fields = [...envelopeFields, ...extra];
  return Object.fromEntries(Object.entries(reply).filter(([key]) => !fields.includes(key)));
}

/** Checks a C2SP signed note against a verifier key, and reads the checkpoint in it. */
export function openCheckpoint(note: string, logKey: string): { size: number; root: Buffer } {
  const [, name = "", , encodedKey] = /^([^+]+)\+([0-9a-f]{8})\+(.+)$/.exec(logKey) ?? [];
  const keyId = sha256(name, "\n", base64(encodedKey)).subarray(0, 4);
  const x = base64(encodedKey).subarray(1).toString("base64url");
  const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });

  const text = note.slice(0, note.lastIndexOf("\n\n") + 1);
  const signature = note
    .slice(text.length + 1)
    .split("\n")
    .filter((line) => line.startsWith(`— ${name} `))
    .map((line) => base64(line.split(" ")[2]))
    .find((bytes) => keyId.equals(bytes.subarray(0, 4)));
  assert.ok(signature, "the checkpoint has no signature by the log's key");
  assert.ok(verify(null, Buffer.from(text), key, signature.subarray(4)), "the signature is bad");

  const [origin, size, root] = text.split("\n");
  assert.equal(origin, name);
  return { size: Number(size), root: base64(root) };
}

// RFC 6962's definition of an audit path, from the root downward.
function rootFrom(leaf: Buffer, index: number, size: number, path: Buffer[]): Buffer {
  const sibling = path.at(-1);
  assert.equal(sibling === undefined, size === 1, "the audit path has the wrong length");
  if (!sibling) return leaf;
  let split = 1;
  while (2 * split < size) split *= 2;
  const rest = path.slice(0, -1);
  return index < split
    ? sha256(Buffer.of(1), rootFrom(leaf, index, split, rest), sibling)
    : sha256(Buffer.of(1), sibling, rootFrom(leaf, index - split, size - split, rest));
}

/** Checks that the entry has that hash and is in a tree that the log's key signed. */
export function verifyProof(proofHash: string, proof: Proof, logKey: string): Entry {
  const entry = JSON.parse(proof.receipt) as Entry;
  assert.equal(canonicalize(entry), proof.receipt, "the entry is not canonical");
  assert.equal(hex(leafHash(proof.receipt)), proofHash, "the entry has another hash");

  const gap = proof.tlogProof.indexOf("\n\n");
  const [format, indexLine, ...path] = proof.tlogProof.slice(0, gap).split("\n");
  assert.equal(format, "c2sp.org/tlog-proof@v1");
  const index = Number(/^index (\d+)$/.exec(indexLine ?? "")?.[1]);
  const { size, root } = openCheckpoint(proof.tlogProof.slice(gap + 2), logKey);
  assert.ok(index < size, "the index is outside the tree");
  const reached = rootFrom(leafHash(proof.receipt), index, size, path.map(base64));
  assert.ok(reached.equals(root), "the audit path does not lead to the root");
  return entry;
}

/** Fetches an entry's proof and checks it. */
export async function proveEntry(client: Client, logKey: string, proofHash: string) {
  const { status, text } = await client.get(`/proofs/${proofHash}`);
  assert.equal(status, 200, text);
  return verifyProof(proofHash, JSON.parse(text) as Proof, logKey);
}

/** Checks that a job's entry covers this very request and reply. */
export function verifyDigests(entry: Entry, operation: string, request: unknown, reply: Json) {
  const salt = Buffer.from(String(reply.proofSalt).slice(2), "hex");
  const digest = (value: unknown) => hex(sha256(salt, canonicalize(value) ?? ""));
  assert.equal(entry.jobId, reply.jobId, "the receipt is of another job");
  const sessionId = /^sandbox_(exec|extend|code|port|snapshot)$/.test(operation) ? reply.sessionId : undefined;
  assert.equal(entry.requestDigest, digest({ operation, sessionId, request }), "the request differs");
  assert.equal(entry.replyDigest, digest(resultOf(reply)), "the reply differs");
}
