// Holds a cluster to its promises, from its clients' records, the chain's logs and the log's entries.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";

import { createPublicClient, http, parseAbiItem } from "viem";

import type { AuditReport } from "./books.ts";
import type { Cluster } from "./cluster.ts";
import { units } from "./purses.ts";
import { type Entry, openCheckpoint, proofHashOf, resultOf, verifyDigests } from "./receipts.ts";
import type { Purchase, Shoppers, Step, Tenancy } from "./shoppers.ts";
import { patienceMs, waitFor } from "./wait.ts";
import { cent } from "./x402.ts";

const authorizationUsed = parseAbiItem(
  "event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce)",
);

/** Waits until nothing is held or on its way, so that no charge can come later. Gives the log. */
export async function settle(cluster: Cluster): Promise<Entry[]> {
  const open = `SELECT 1 FROM payment.outbox
    UNION SELECT 1 FROM payment.charges WHERE state IN ('held', 'queued', 'sent', 'declined')
    UNION SELECT 1 FROM payment.allowances WHERE owed > 0`;
  await waitFor("every payment to settle", async () => (await cluster.sql(open)) === "");
  return readLog(cluster);
}

export async function readLog(cluster: Cluster): Promise<Entry[]> {
  const rows = await cluster.sql("SELECT convert_from(entry, 'UTF8') FROM ledger.entries ORDER BY index");
  return rows.split("\n").map((row) => JSON.parse(row) as Entry);
}

/** Each purchase has at most one result. The token took at most one of its payments, and no others. */
export async function expectOneChargeEach(cluster: Cluster, purchases: Purchase[]): Promise<void> {
  const node = createPublicClient({ transport: http(cluster.about.rpcUrl, { timeout: patienceMs, maxResponseBodySize: false }) });
  const logs = await node.getLogs({ address: cluster.about.usdc, event: authorizationUsed, fromBlock: 0n });
  const payers = logs.filter(({ args }) => args.authorizer?.toLowerCase() !== cluster.about.gasAddress.toLowerCase());
  const used = new Set(payers.map(({ args }) => args.nonce));
  for (const { nonces, results, setbacks } of purchases) {
    const [first, ...others] = results.map(({ json }) => json);
    const charges = nonces.filter((nonce) => used.delete(nonce)).length;
    const story = `job ${String(first?.jobId)}, after [${setbacks.join()}]`;
    assert.ok(charges <= 1, `a double charge: ${story}`);
    if (first && nonces.length > 0) assert.equal(charges, 1, `a result with no charge: ${story}`);
    for (const other of others) {
      assert.equal(other.proofHash, first?.proofHash, `two receipts: ${story}`);
      assert.deepEqual(resultOf(other), resultOf(first ?? {}), `two results: ${story}`);
    }
  }
  assert.deepEqual([...used], [], "charges for no purchase");
}

/** The log has every receipt that a client was given, and one settlement for each. */
export function expectEveryReceipt(entries: Entry[], purchases: Purchase[]): void {
  const byHash = new Map(entries.map((entry) => [proofHashOf(entry), entry]));
  const settledJobs = entries.flatMap(({ kind, jobIds = [] }) => (kind === "settlement" ? jobIds : []));
  const settled = Map.groupBy(settledJobs, String);
  for (const { operation, request, results } of purchases) {
    for (const { json } of results) {
      const entry = byHash.get(String(json.proofHash));
      assert.ok(entry, `the receipt of job ${String(json.jobId)} is missing`);
      verifyDigests(entry, operation, request, json);
      assert.equal(settled.get(String(entry.jobId))?.length, 1, `settlements of job ${entry.jobId}`);
    }
  }
}

/**
 * Whenever a session's file was seen, it had no line twice, and began with all that had been seen
 * before. Only a rollback that the client was told of takes lines away, and none from before a pause.
 */
export function expectEveryLineOnce(tenancies: Tenancy[]): void {
  const inSnapshots = new Map<Step | undefined, string>();
  for (const { id, forkedAt, steps, strayResumeAt } of tenancies) {
    let saved = inSnapshots.get(forkedAt) ?? "";
    let known = saved;
    for (const [index, step] of steps.entries()) {
      const story = `step ${index} of session ${id}: ${JSON.stringify(steps)}`;
      const unsure = step.rolledBack || index >= strayResumeAt;
      if (unsure) known = saved;
      if (step.kind === "pause") saved = known;
      if (step.kind === "snapshot") inSnapshots.set(step, known);
      if (step.file === undefined) continue;
      const lines = step.file.split("\n");
      assert.equal(new Set(lines).size, lines.length, `a command ran twice, by ${story}`);
      assert.ok(step.file.startsWith(known), `a write was lost in silence, by ${story}`);
      assert.ok(lines.includes(step.line ?? ""), `a result with no run, at ${story}`);
      // An answer that took a rollback to get may be a replay from before it.
      if (!unsure) known = step.file;
    }
  }
}

const jobOf = (purchase?: Purchase) => String(purchase?.results[0]?.json.jobId);
const sum = (amounts: bigint[]) => amounts.reduce((total, amount) => total + amount, 0n);

/** What has not been delivered and is not ours: by job, what went back and what the audit lists. */
class Returns {
  readonly refunded = new Map<string, bigint>();
  readonly owed = new Map<string, { payer: string; amount: bigint; detail: string }>();

  constructor(entries: Entry[], audit: AuditReport) {
    for (const { jobId = "", amount } of entries.filter(({ kind }) => kind === "refund")) {
      assert.ok(!this.refunded.has(jobId), `job ${jobId} was refunded twice`);
      this.refunded.set(jobId, BigInt(String(amount)));
    }
    assert.equal(audit.owedByUs.items.length, audit.owedByUs.count, "the audit must list it all");
    for (const { subject, payer, amount, detail } of audit.owedByUs.items) {
      if (subject.startsWith("job ")) this.owed.set(subject.slice(4), { payer, amount: units(amount), detail });
    }
  }

  /** An owed item may also be a result that was not seen to arrive, and that is no refund. */
  of(jobId: string): bigint {
    const owed = this.owed.get(jobId);
    return this.refunded.get(jobId) ?? (owed?.detail.startsWith("its refund") ? owed.amount : 0n);
  }
}

/** Each purse is poorer by just what it was given and what the audit says that it is owed. */
async function expectEveryCent({ purses, purchases }: Shoppers, returns: Returns) {
  const delivered = purchases.filter(({ results }) => results.length > 0);
  const deliveredJobs = new Set(delivered.map(jobOf));
  for (const purse of purses) {
    // Credit is still the purse's own money.
    const goods = delivered.filter((each) => each.purse === purse && each.operation !== "credits");
    const prices = sum(goods.map(({ cents }) => BigInt(cents) * cent));
    const owed = [...returns.owed].filter(([job, { payer }]) => purse.isCalled(payer) && !deliveredJobs.has(job));
    const expected = prices + sum(owed.map(([, { amount }]) => amount));
    assert.equal(await purse.spent(), expected, `what a ${purse.constructor.name} has spent`);
  }
}

/** No fault ends a session, so each is stopped by its owner and keeps the price of its time. */
function expectNoSessionLost(tenancies: Tenancy[], returns: Returns): void {
  for (const { id, state, time } of tenancies) {
    const back = sum(time.filter(({ results }) => results.length > 0).map((each) => returns.of(jobOf(each))));
    assert.deepEqual([state, back], ["stopped", 0n], `session ${id}`);
  }
}

/** Refunds go on arriving for a while, and each moves from the audit to the log, so it asks again. */
export function expectTheMoneyToAddUp(cluster: Cluster, shoppers: Shoppers): Promise<Returns> {
  const balance = async () => {
    const returns = new Returns(await readLog(cluster), await cluster.audit());
    await expectEveryCent(shoppers, returns);
    expectNoSessionLost(shoppers.tenancies, returns);
    return returns;
  };
  return waitFor("the money to add up", () => balance().catch(() => undefined)).catch(balance);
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
