// Holds a cluster to its promises, from its clients' records, the chain's logs and the log's entries.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";

import { createPublicClient, http, parseAbiItem } from "viem";

import type { AuditReport } from "./books.ts";
import type { Cluster } from "./cluster.ts";
import { units } from "./purses.ts";
import { type Entry, openCheckpoint, proofHashOf, resultOf, verifyDigests } from "./receipts.ts";
import type { Purchase, Shoppers, Tenancy } from "./shoppers.ts";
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

/** Whenever a session's file was seen, it had no line twice, and one for each result so far. */
export function expectNoCommandRanTwice(tenancies: Tenancy[]): void {
  for (const { commands, file, time } of tenancies) {
    const ran: string[] = [];
    const check = (text: string) => {
      const lines = text.trim().split("\n");
      const story = `session ${jobOf(time[0])} has ${lines.join()}`;
      assert.equal(new Set(lines).size, lines.length, `a command ran twice: ${story}`);
      assert.deepEqual(lines.filter((line) => ran.includes(line)), ran, `a result with no run: ${story}`);
    };
    for (const [line, { results }] of commands) {
      if (!results[0]?.json.success) continue;
      ran.push(line);
      check(String(results[0].json.stdout));
    }
    if (file !== undefined) check(file);
  }
}

const jobOf = (purchase?: Purchase) => String(purchase?.results[0]?.json.jobId);
const sum = (amounts: bigint[]) => amounts.reduce((total, amount) => total + amount, 0n);

/** What has not been delivered and is not ours: by job, what went back and what the audit lists. */
export class Returns {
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
export async function expectEveryCent({ purses, purchases, tenancies }: Shoppers, returns: Returns) {
  const time = new Set(tenancies.flatMap((tenancy) => tenancy.time));
  const delivered = purchases.filter(({ results }) => results.length > 0);
  const deliveredJobs = new Set(delivered.map(jobOf));
  for (const purse of purses) {
    // Credit is still the purse's own money.
    const goods = delivered.filter((each) => each.purse === purse && each.operation !== "credits");
    const prices = sum(goods.map(({ cents }) => BigInt(cents) * cent));
    const unusedTime = sum(goods.filter((each) => time.has(each)).map((each) => returns.refunded.get(jobOf(each)) ?? 0n));
    const owed = [...returns.owed].filter(([job, { payer }]) => purse.isCalled(payer) && !deliveredJobs.has(job));
    const expected = prices - unusedTime + sum(owed.map(([, { amount }]) => amount));
    assert.equal(await purse.spent(), expected, `what a ${purse.constructor.name} has spent`);
  }
}

/** A lost session's unused time comes back. One that no executor's fault touched keeps its price. */
export function expectLostTimeBack(tenancies: Tenancy[], returns: Returns, wasAtRisk: (tenancy: Tenancy) => boolean) {
  const pricePerMs = 50_000 / 900_000;
  for (const tenancy of tenancies) {
    const bought = tenancy.time.filter(({ results }) => results.length > 0);
    const back = Number(sum(bought.map((each) => returns.of(jobOf(each)))));
    // The record keeps whole seconds.
    const leastUnused = 50_000 * bought.length - pricePerMs * (tenancy.untilMs - tenancy.fromMs + 2000);
    const story = `session ${jobOf(bought[0])}, which is ${tenancy.state}, got ${back} back`;
    if (tenancy.state === "lost" || back > 0) assert.ok(back >= leastUnused && wasAtRisk(tenancy), story);
    else assert.equal(tenancy.state, "stopped", story);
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
