// Holds a cluster to its promises, from its clients' records, the chain's logs and the log's entries.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";

import { createPublicClient, http, parseAbiItem } from "viem";

import type { Cluster } from "./cluster.ts";
import { type Entry, openCheckpoint, proofHashOf, resultOf, verifyDigests } from "./receipts.ts";
import type { Purchase } from "./shoppers.ts";
import { patienceMs, waitFor } from "./wait.ts";

const authorizationUsed = parseAbiItem(
  "event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce)",
);

/** Waits until nothing is held or on its way, so that no charge can come later. Gives the log. */
export async function settle(cluster: Cluster): Promise<Entry[]> {
  const open = `SELECT 1 FROM payment.outbox
    UNION SELECT 1 FROM payment.charges WHERE state IN ('held', 'queued', 'sent', 'declined')`;
  await waitFor("every payment to settle", async () => (await cluster.sql(open)) === "");
  const rows = await cluster.sql("SELECT convert_from(entry, 'UTF8') FROM ledger.entries ORDER BY index");
  return rows.split("\n").map((row) => JSON.parse(row) as Entry);
}

/** Each purchase has one result, and the token took just one of its payments, and no others. */
export async function expectOneChargeEach(cluster: Cluster, purchases: Purchase[], before = 0) {
  const node = createPublicClient({ transport: http(cluster.about.rpcUrl, { timeout: patienceMs }) });
  const logs = await node.getLogs({ address: cluster.about.usdc, event: authorizationUsed, fromBlock: 0n });
  const used = new Set(logs.map(({ args }) => args.nonce));
  for (const { nonces, results, setbacks } of purchases) {
    const [first, ...others] = results.map(({ json }) => json);
    const charges = nonces.filter((nonce) => used.has(nonce)).length;
    const story = `job ${String(first?.jobId)}, after [${setbacks.join()}]`;
    assert.ok(charges <= 1, `a double charge: ${story}`);
    assert.equal(charges, first ? 1 : 0, `a result or a charge without the other: ${story}`);
    for (const other of others) {
      assert.equal(other.proofHash, first?.proofHash, `two receipts: ${story}`);
      assert.deepEqual(resultOf(other), resultOf(first ?? {}), `two results: ${story}`);
    }
  }
  assert.equal((await cluster.chain.charges()).length, before + purchases.length, "transfers in all");
}

/** The log has every receipt that a client was given, and one settlement for each. */
export function expectEveryReceipt(entries: Entry[], purchases: Purchase[]): void {
  const byHash = new Map(entries.map((entry) => [proofHashOf(entry), entry]));
  const settled = Map.groupBy(entries.filter(({ kind }) => kind === "settlement"), ({ jobIds }) => jobIds?.[0]);
  for (const { operation, request, results } of purchases) {
    for (const { json } of results) {
      const entry = byHash.get(String(json.proofHash));
      assert.ok(entry, `the receipt of job ${String(json.jobId)} is missing`);
      verifyDigests(entry, operation, request, json);
      assert.equal(settled.get(entry.jobId)?.length, 1, `settlements of job ${entry.jobId}`);
    }
  }
}

/** Every checkpoint is of the one tree that these entries make, so no two disagree. */
export function expectOneHistory(entries: Entry[], notes: Iterable<string>, logKey: string): void {
  const join = (left: Buffer, right: Buffer) =>
    createHash("sha256").update(Buffer.of(1)).update(left).update(right).digest();
  const roots = [createHash("sha256").digest()];
  const peaks: Buffer[] = [];
  for (const [index, entry] of entries.entries()) {
    let peak = Buffer.from(proofHashOf(entry).slice(2), "hex");
    for (let bits = index; bits & 1; bits >>= 1) peak = join(peaks.pop() as Buffer, peak);
    peaks.push(peak);
    roots.push(Buffer.from(peaks.reduceRight((right, left) => join(left, right))));
  }
  for (const note of notes) {
    const { size, root } = openCheckpoint(note, logKey);
    assert.deepEqual(root, roots[size], `the checkpoint of size ${size} is of another tree`);
  }
}
