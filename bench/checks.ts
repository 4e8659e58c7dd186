// What is checked once the clock has stopped.

import assert from "node:assert/strict";
import { hash } from "node:crypto";

import { type Entry, openCheckpoint, verifyDigests } from "../integration-tests/harness/receipts.ts";
import type { Stack } from "../integration-tests/harness/stack.ts";
import type { JobCall, Json } from "./jobs.ts";
import { parseResponse } from "./load/connection.ts";
import type { Exchange } from "./load/load.ts";

const bundleSize = 256;

/** The body of a response, which must be a 200. */
export function jsonOf(response: Buffer): Json {
  const { status, text } = parseResponse(response);
  assert.equal(status, 200, text);
  return JSON.parse(text) as Json;
}

/** Checks that each reply is a 200 with its job's right answer. */
export function checkAnswers(exchanges: Exchange<JobCall>[]): void {
  for (const { call, response } of exchanges) call.job.check(jsonOf(response));
}

const sha256 = (...parts: Buffer[]) => hash("sha256", Buffer.concat(parts), "buffer");

// RFC 6962's tree, level by level: a node with no sibling moves up as it is.
function rootOf(leaves: Buffer[]): Buffer | undefined {
  let level = leaves;
  while (level.length > 1) {
    level = level.flatMap((left, index, nodes) => {
      const right = nodes[index + 1];
      return index % 2 === 1 ? [] : [right ? sha256(Buffer.of(1), left, right) : left];
    });
  }
  return level[0];
}

async function readBundle(stack: Stack, index: number, width: number): Promise<Buffer[]> {
  const digits = String(index).padStart(3 * Math.ceil(String(index).length / 3), "0");
  const name = digits.replace(/\d{3}(?=\d)/g, "x$&/") + (width < bundleSize ? `.p/${width}` : "");
  const { gatewayUrl, internalApiKey } = stack.about;
  const response = await fetch(`${gatewayUrl}/log/tile/entries/${name}`, { headers: { "X-API-Key": internalApiKey } });
  assert.equal(response.status, 200, `the bundle ${name}`);
  const entries = [];
  for (let rest = Buffer.from(await response.arrayBuffer()); rest.length > 0; ) {
    const end = 2 + rest.readUInt16BE();
    entries.push(rest.subarray(2, end));
    rest = rest.subarray(end);
  }
  return entries;
}

/** The whole public log by each entry's hash, checked against the signed root. */
async function readLog(stack: Stack): Promise<Map<string, Buffer>> {
  const { size, root } = openCheckpoint((await stack.internal.get("/log/checkpoint")).text, stack.about.logKey);
  const entries = new Map<string, Buffer>();
  const leaves: Buffer[] = [];
  for (let first = 0; first < size; first += bundleSize) {
    for (const entry of await readBundle(stack, first / bundleSize, size - first)) {
      const leaf = sha256(Buffer.of(0), entry);
      leaves.push(leaf);
      entries.set(`0x${leaf.toString("hex")}`, entry);
    }
  }
  assert.deepEqual(rootOf(leaves), root, "the entries do not make the signed root");
  return entries;
}

/** The receipts of all jobs so far, for calls whose replies do not name theirs. */
export async function allReceipts(stack: Stack): Promise<Entry[]> {
  const entries = [...(await readLog(stack)).values()].map((entry) => JSON.parse(entry.toString()) as Entry);
  return entries.filter(({ kind }) => kind === "job");
}

export function checkLauncher(receipts: Entry[], launcher: string): void {
  assert.deepEqual([...new Set(receipts.map((receipt) => receipt.launcher))], [launcher]);
}

/**
 * Checks each reply's answer, how it was paid for, and that a receipt of its own covers it in the
 * signed log. Gives the receipts.
 */
export async function checkReceipts(stack: Stack, exchanges: Exchange<JobCall>[], protocol: string): Promise<Entry[]> {
  checkAnswers(exchanges);
  const log = await readLog(stack);
  return exchanges.map(({ call: { job }, response }) => {
    const reply = jsonOf(response);
    assert.equal(reply.paymentProtocol, protocol);
    assert.equal(reply.charged, protocol !== "internal");
    assert.equal(reply.replayed, false);
    const stored = log.get(String(reply.proofHash)) ?? assert.fail(`${String(reply.jobId)} has no receipt of its own`);
    log.delete(String(reply.proofHash));
    const entry = JSON.parse(stored.toString()) as Entry;
    verifyDigests(entry, job.operation, job.body, reply);
    return entry;
  });
}
