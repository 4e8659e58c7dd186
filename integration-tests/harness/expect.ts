import assert from "node:assert/strict";

import type { Reply } from "./http.ts";
import { type Entry, resultOf } from "./receipts.ts";
import type { Stack } from "./stack.ts";
import { waitFor } from "./wait.ts";
import type { Wallet } from "./wallet.ts";
import { cent, decodeHeader } from "./x402.ts";

const brief = (reply: Reply) => `got ${reply.status} ${reply.text.slice(0, 600)}`;

/** The object has these fields, and perhaps others. A pattern stands for text that matches it. */
export function expectFields(actual: Record<string, unknown>, expected: object): void {
  const found = Object.entries(expected).map(([key, wanted]) => {
    const value = actual[key];
    const matches = wanted instanceof RegExp && typeof value === "string" && wanted.test(value);
    return [key, matches ? wanted : value] as const;
  });
  assert.deepEqual(Object.fromEntries(found), expected);
}

/** A 200 with a whole envelope, and these fields. */
export function expectResult(reply: Reply, fields: object = {}): void {
  assert.equal(reply.status, 200, brief(reply));
  assert.ok(reply.headers.get("x-request-id"));
  expectFields(reply.json, {
    jobId: /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/,
    proofHash: /^0x[0-9a-f]{64}$/,
    proofSalt: /^0x[0-9a-f]{64}$/,
    paymentProtocol: /^[a-z0-9]+$/,
    ...fields,
  });
  const { charged, replayed, latencyMs } = reply.json;
  const kinds = [charged, replayed, latencyMs].map((value) => typeof value);
  assert.deepEqual(kinds, ["boolean", "boolean", "number"]);
}

/** The stored reply of the same job as `first`. */
export function expectReplay(reply: Reply, first: Reply): void {
  const { jobId, proofHash, proofSalt, paymentProtocol, charged } = first.json;
  expectResult(reply, { jobId, proofHash, proofSalt, paymentProtocol, charged, replayed: true });
  assert.deepEqual(resultOf(reply.json), resultOf(first.json));
}

/** A well-formed error that holds no result. A 402 must carry offers for both x402 versions. */
export function expectProblem(reply: Reply, status: number, code: string | RegExp, detail = /\w/) {
  assert.equal(reply.status, status, brief(reply));
  assert.equal(reply.headers.get("content-type"), "application/problem+json");
  assert.ok(reply.headers.get("x-request-id"));
  expectFields(reply.json, { status, code, detail });
  for (const field of ["stdout", "result", "proofSalt"]) assert.ok(!(field in reply.json), field);
  if (status === 429 || status === 503) {
    assert.match(reply.headers.get("retry-after") ?? "", /^[1-9]\d*$/);
  }
  if (status === 402) {
    for (const { accepts } of [reply.json, decodeHeader(reply.headers.get("payment-required"))]) {
      assert.ok(Array.isArray(accepts) && accepts.length > 0, "a 402 must carry offers");
    }
  }
}

/** The token's logs show just these transfers from the wallet to the payee, in cents. */
export async function expectCharges(wallet: Wallet, ...cents: number[]): Promise<void> {
  const amounts = (await wallet.charges()).map((charge) => charge.amount);
  const expected = cents.map((each) => BigInt(each) * cent);
  assert.deepEqual(amounts, expected);
}

/** So far in this test no job was run, and no capture begun that could charge the wallet later. */
export async function expectNothingHappened(stack: Stack, wallet: Wallet): Promise<void> {
  assert.equal(stack.runs, 0, "a job ran");
  assert.equal(stack.taps.payment.count("Capture"), 0, "a capture began");
  await expectCharges(wallet);
}

/** Waits for the log's entry that says this reply's job was paid for. */
export function settlementOf(stack: Stack, reply: Reply): Promise<Entry> {
  const paysForIt = ({ kind, jobIds }: Entry) =>
    kind === "settlement" && jobIds?.includes(String(reply.json.jobId));
  return waitFor("the settlement's entry", async () => (await stack.entries()).find(paysForIt));
}
