// `tollbox refund` pays a job back once, however it is repeated or interrupted.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { createTestClient, http as overHttp, toHex } from "viem";

import { cleanAudit, expectAuditToCatch, quiet, sql } from "./harness/books.ts";
import {
  atOnce,
  cent,
  expectFields,
  expectProblem,
  expectResult,
  PausedJob,
  randomJob,
  retrying,
  useStack,
  waitFor,
} from "./harness/index.ts";

const stack = await useStack({
  config: { gateway: { capture_first: true }, payment: { settle_timeout: "3s" } },
});
const { about, chain, http, taps } = stack;

const anvil = createTestClient({ mode: "anvil", transport: overHttp(about.rpcUrl) });
const setFloat = (amount) =>
  anvil.request({
    method: "anvil_dealERC20",
    params: [about.gasAddress, about.usdc, toHex(amount)],
  });
const refundsOf = async (jobId) =>
  (await stack.entries()).filter((entry) => entry.kind === "refund" && entry.jobId === jobId);

/** Repeats the command until it succeeds. */
function refund(jobId) {
  return waitFor("the refund", async () => {
    const { exitCode, stdout } = await stack.cli("refund", jobId, "--json");
    return exitCode === 0 && JSON.parse(stdout);
  });
}

async function expectRefusal(jobId, cause, exitCode = 1) {
  const refused = await stack.cli("refund", jobId);
  assert.match(refused.stderr, cause);
  assert.equal(refused.exitCode, exitCode);
}

async function paidJob() {
  const wallet = await stack.wallet(1);
  const [client, request] = [http.with(await wallet.sign()), randomJob()];
  const reply = await retrying(() => client.exec(request));
  expectResult(reply, { charged: true });
  await quiet(stack);
  return { wallet, jobId: reply.json.jobId, again: () => client.exec(request) };
}

async function expectRefundedOnce({ wallet, jobId }) {
  assert.equal(await chain.balanceOf(wallet.address), cent);
  assert.equal((await refundsOf(jobId)).length, 1);
  await cleanAudit(stack);
}

test("eight refunds at once pay once, and the log proves it", async () => {
  const job = await paidJob();

  const [first, ...others] = await atOnce(8, () => refund(job.jobId.toUpperCase()));

  expectFields(first, { amount: "0.01", recipient: job.wallet.address });
  for (const other of others) assert.equal(other.proofHash, first.proofHash);
  assert.match((await stack.cli("refund", job.jobId)).stdout, /^Already refunded \$0.01/);
  await expectRefundedOnce(job);
  const { receipt } = JSON.parse((await stack.cli("verify", first.proofHash, "--json")).stdout);
  expectFields(receipt, {
    kind: "refund",
    jobId: job.jobId,
    amount: "10000",
    reference: first.reference,
  });
  expectProblem(await job.again(), 410, "refunded");

  const row = (change) => ({ table: "payment.refunds", where: "true", change });
  await expectAuditToCatch(stack, row("amount = 20000"), /not what was paid/);
  await expectAuditToCatch(stack, row(), /a refund, is not in the books/);
});

for (const [moment, trapOf] of Object.entries({
  "before it is sent": () => taps.chain.hold("before", "eth_sendRawTransaction"),
  "once the node has it": () => taps.chain.hold("after", "eth_sendRawTransaction"),
  "once the ledger has it": () => taps.ledger.hold("after", "AppendRefund"),
})) {
  test(`a refund is finished unasked, once, if payment-svc dies ${moment}`, async () => {
    const job = await paidJob();
    const trap = trapOf();
    const interrupted = stack.cli("refund", job.jobId);
    await trap.reached();
    await stack.kill("payment");
    trap.lift("drop");
    assert.equal((await interrupted).exitCode, 1);

    const unfinished = "SELECT count(*) FROM payment.refunds WHERE proof_hash IS NULL";
    await waitFor("the refund", async () => (await sql(stack, unfinished)) === "0");

    assert.equal((await refund(job.jobId)).repeated, true);
    await expectRefundedOnce(job);
  });
}

test("a refund that waits for the chain is owed, and is not called done", async () => {
  const job = await paidJob();
  await chain.pauseMining();
  await expectRefusal(job.jobId, /stored, and will be finished/);
  expectFields((await cleanAudit(stack)).owedByUs, { count: 1, amount: "0.01" });

  await chain.resumeMining();

  await refund(job.jobId);
  await expectRefundedOnce(job);
});

test("with too little USDC nothing is stored, and the message says where to send it", async () => {
  const job = await paidJob();
  await setFloat(4000n);
  await expectRefusal(job.jobId, new RegExp(`send at least 0.006 USDC to ${about.gasAddress}`));
  expectResult(await job.again(), { replayed: true });

  await setFloat(100n * cent);

  assert.equal((await refund(job.jobId)).repeated, false);
  await expectRefundedOnce(job);
});

test("a job that was paid and never ran is owed until it is refunded, and then cannot run", async () => {
  const wallet = await stack.wallet(1);
  const [client, request] = [http.with(await wallet.sign()), randomJob()];
  const outage = taps.executor.drop("before", "RunJob");
  const { json } = await waitFor("the charge", async () => {
    const reply = await client.exec(request);
    return reply.json.code === "paid_not_run" && reply;
  });
  outage.lift();
  await quiet(stack);
  const [owed] = (await cleanAudit(stack)).owedByUs.items;
  expectFields(owed, { subject: `job ${json.jobId}`, payer: wallet.address, amount: "0.01" });

  await refund(json.jobId);

  assert.equal((await cleanAudit(stack)).owedByUs.count, 0);
  expectProblem(await client.exec(request), 410, "refunded");
  assert.equal(stack.runs, 0);
  const fresh = http.with(await wallet.sign());
  const anew = await retrying(() => fresh.exec(request));
  expectResult(anew, { charged: true });
  assert.notEqual(anew.json.jobId, json.jobId);
});

test("a draw goes back to its credit, and credit that is whole goes back to its buyer", async () => {
  const wallet = await stack.wallet(5);
  const buyer = http.with(await wallet.sign({ value: 5n * cent }));
  const bought = await retrying(() => buyer.post("/credits", { amount: "0.05" }));
  const holder = http.with({ "X-API-Key": bought.json.apiKey });
  const balance = async () => (await holder.get("/account")).json.balance;
  const draw = await holder.exec(randomJob());
  await quiet(stack);
  await expectRefusal(bought.json.jobId, /some of the credit .* is spent/);

  await atOnce(2, () => refund(draw.json.jobId));
  assert.equal(await balance(), "0.05");
  await refund(bought.json.jobId);

  assert.equal(await balance(), "0.00");
  assert.equal(await chain.balanceOf(wallet.address), 5n * cent);
  assert.equal((await cleanAudit(stack)).owedByUs.count, 0);
});

test("what cannot be refunded is refused, with the cause", async () => {
  await expectRefusal("'; DROP TABLE jobs; --", /is a UUID/, 2);
  await expectRefusal(randomUUID(), /no job with that id/);
  const keyed = stack.internal.with({ "Idempotency-Key": randomUUID() });
  await expectRefusal((await keyed.exec(randomJob())).json.jobId, /nothing was charged/);
  const unkeyed = await stack.internal.exec(randomJob());
  await expectRefusal(unkeyed.json.jobId, /nothing was charged.*protocol is internal/);

  const [wallet, job] = [await stack.wallet(), new PausedJob()];
  const client = http.with(await wallet.sign());
  const pending = retrying(() => client.exec(job.request));
  await job.running();
  const jobId = await sql(stack, `SELECT id FROM payment.jobs WHERE payer = '${wallet.address}'`);
  await expectRefusal(jobId, /is at work/);
  expectResult(await job.finish(pending));
});
