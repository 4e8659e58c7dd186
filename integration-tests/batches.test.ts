// Payments that share a transaction. Each stands or falls alone, and each is traced to its own logs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { createTestClient, http as rpc, parseAbi, publicActions, walletActions } from "viem";
import { privateKeyToAddress } from "viem/accounts";
import { baseSepolia } from "viem/chains";

import { startAnvil } from "./harness/anvil.ts";
import { cleanAudit, expectAuditToCatch, quiet, sql } from "./harness/books.ts";
import { transferData } from "./harness/chain.ts";
import {
  atOnce,
  decodeHeader,
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  randomJob,
  retrying,
  settlementOf,
  useStack,
  waitFor,
} from "./harness/index.ts";

const stack = await useStack({ config: { payment: { rpc_timeout: "30s", lease: "2s" } } });
const { taps } = stack;
const send = "eth_sendRawTransaction";
const multicall = baseSepolia.contracts.multicall3.address.toLowerCase();
// Jumps to its own start until the gas is gone.
const endlessLoop = "0x5b5f56";

const node = () =>
  createTestClient({ mode: "anvil", chain: baseSepolia, transport: rpc(stack.about.rpcUrl) })
    .extend(publicActions)
    .extend(walletActions);
const transactionOf = (reply) => decodeHeader(reply.headers.get("payment-response")).transaction;
const receiptOf = (reply) => node().getTransactionReceipt({ hash: transactionOf(reply) });
const repliesTo = (purchases) => Promise.all(purchases.map(({ reply }) => reply));
// For so long, the settler takes a hold's trial of a payment as its own.
const holdsGoStale = () => sleep(250);

async function purchase() {
  const wallet = await stack.wallet(1);
  return { wallet, signed: await wallet.sign(), request: randomJob() };
}

function begin(each) {
  const reply = retrying(() => stack.http.with(each.signed).exec(each.request));
  return { ...each, reply };
}

/** Keeps the settler busy with a lone payment while `count` more are queued in order. `go` frees it. */
async function queue(count) {
  const [lone, ...others] = await atOnce(count + 1, purchase);
  const busy = taps.chain.hold("before", send).about(lone.wallet.address);
  const first = begin(lone);
  await busy.reached();
  const queued = "SELECT count(*) FROM payment.payments WHERE state = 'queued'";
  const purchases = [];
  for (const each of others) {
    purchases.push(begin(each));
    await waitFor("the queue", async () => Number(await sql(stack, queued)) === purchases.length);
  }
  const go = async () => {
    busy.lift();
    expectResult(await first.reply, { charged: true });
    return first.reply;
  };
  return { purchases, go };
}

/** Queues payments, and stops their batch on its way to the node or back. */
async function batchHeld(moment, count) {
  const trap = taps.chain.hold(moment, send).about(multicall);
  const { purchases, go } = await queue(count);
  await go();
  await trap.reached();
  return { purchases, trap };
}

/** Each got its result for one cent. Gives their transactions, each once. */
async function expectPaid(purchases) {
  const transactions = new Set();
  for (const { wallet, reply } of purchases) {
    expectResult(await reply, { charged: true });
    await expectCharges(wallet, 1);
    const [{ transaction }] = await wallet.charges();
    assert.equal(transactionOf(await reply), transaction);
    transactions.add(transaction);
  }
  return [...transactions];
}

test("a lone payment goes to the token, and those that queue meanwhile share a transaction", async () => {
  const { purchases, go } = await queue(8);

  const lone = await receiptOf(await go());

  assert.equal(lone.to, stack.about.usdc.toLowerCase());
  const [hash, ...others] = await expectPaid(purchases);
  assert.deepEqual(others, []);
  const { to, gasUsed } = await node().getTransactionReceipt({ hash });
  assert.equal(to, multicall);
  assert.ok(gasUsed / 8n < 60_000n, `${gasUsed} gas`);
  for (const reply of await repliesTo(purchases)) {
    expectFields(await settlementOf(stack, reply), { reference: hash, jobIds: [reply.json.jobId] });
  }
  assert.equal(taps.chain.count("eth_estimateGas"), 0);
});

test("a lone payment whose wallet is emptied after its hold costs no gas", async () => {
  const capture = taps.payment.hold("before", "Capture");
  const { wallet, reply } = begin(await purchase());
  await capture.reached();
  await wallet.empty();
  await holdsGoStale();

  capture.lift();

  expectProblem(await reply, 402, "payment_refused");
  assert.equal(taps.chain.count(send), 0);
});

test("payments that are checked in one call each get their own answer", async () => {
  const [first, poor, spent, ...sound] = await atOnce(6, purchase);
  await poor.wallet.empty();
  await spent.wallet.cancel(spent.signed);
  const busy = taps.chain.hold("before", "eth_call").about(first.wallet.address);
  const leading = begin(first);
  await busy.reached();
  const [refusedPoor, refusedSpent, ...paid] = [poor, spent, ...sound].map(begin);
  await waitFor("the holds", () => taps.payment.count("Hold") === 6);
  busy.lift();

  expectProblem(await refusedPoor.reply, 402, "payment_refused");
  assert.equal((await refusedPoor.reply).json.error, "insufficient_funds");
  expectProblem(await refusedSpent.reply, 402, "payment_refused");
  assert.match((await refusedSpent.reply).json.error, /nonce/);
  await expectPaid([leading, ...paid]);
  assert.equal(stack.runs, 4);
});

/** Each spoils a payment that has been queued. */
const spoilers = {
  "is cancelled": ({ wallet, signed }) => wallet.cancel(signed),
  "has lost its money": ({ wallet }) => wallet.empty(),
  "has its nonce spent on a smaller transfer": async ({ wallet, signed }) =>
    stack.chain.submit(await wallet.sign({ nonce: signed.authorization.nonce, value: 1n })),
  "has a payer that burns all gas": ({ wallet }) =>
    node().setCode({ address: wallet.address, bytecode: endlessLoop }),
};

async function expectRefused(bad) {
  for (const { wallet, reply } of bad) {
    expectProblem(await reply, 402, "payment_refused");
    assert.ok((await wallet.charges()).every(({ amount }) => amount === 1n));
  }
}

test("payments that went bad in the queue are left out of the batch, and cost no gas", async () => {
  const mined = () => node().getTransactionCount({ address: stack.about.gasAddress });
  const before = await mined();
  const { purchases, go } = await queue(7);
  const bad = purchases.splice(1, 4);
  for (const [index, spoil] of Object.values(spoilers).entries()) await spoil(bad[index]);
  await holdsGoStale();

  await go();

  assert.equal((await expectPaid(purchases)).length, 1);
  await expectRefused(bad);
  assert.equal((await mined()) - before, 2);
});

for (const [how, spoil] of Object.entries(spoilers)) {
  test(`a payment that ${how} once its batch is signed fails alone`, async () => {
    const { purchases, trap } = await batchHeld("before", 4);
    const bad = purchases.splice(1, 1);
    await spoil(bad[0]);

    trap.lift();

    const transactions = await expectPaid(purchases);
    // With no gas left for the next call the batch is undone, and the others then go one by one.
    assert.equal(transactions.length, how.includes("gas") ? purchases.length : 1);
    await expectRefused(bad);
    assert.equal(taps.payment.count("Capture"), 5);
  });
}

test("a payer that burns all gas at the end of a batch leaves the batch standing", async () => {
  const { purchases, trap } = await batchHeld("before", 4);
  const bad = purchases.pop();
  await spoilers["has a payer that burns all gas"](bad);

  trap.lift();

  assert.equal((await expectPaid(purchases)).length, 1);
  await expectRefused([bad]);
});

test("a payment that a stranger sends ahead of its batch is paid in the stranger's transaction", async () => {
  const { purchases, trap } = await batchHeld("before", 3);
  const overtaken = purchases.splice(1, 1);
  const theirs = await stack.chain.submit(overtaken[0].signed);

  trap.lift();

  assert.deepEqual(await expectPaid(overtaken), [theirs]);
  const [ours, ...others] = await expectPaid(purchases);
  assert.deepEqual(others, []);
  assert.notEqual(ours, theirs);
});

for (const moment of ["before", "after"]) {
  test(`a crash ${moment} the node has a batch loses no payment, and repeats none`, async () => {
    const { purchases, trap } = await batchHeld(moment, 4);

    await stack.kill("payment");
    trap.lift("drop");

    assert.equal((await expectPaid(purchases)).length, 1);
    assert.equal(stack.runs, 5);
  });
}

test("a batch that a reorganization undoes is sent again", async () => {
  const { purchases, trap } = await batchHeld("before", 3);
  const id = await node().snapshot();
  trap.lift();
  const [hash] = await expectPaid(purchases);
  const resent = taps.chain.hold("before", send);
  await node().revert({ id });
  await expectCharges(purchases[0].wallet);
  resent.lift();

  const later = begin(await purchase());

  await expectPaid([later]);
  assert.deepEqual(await expectPaid(purchases), [hash]);
});

test("one job of a batch is refunded alone, and the books balance", async () => {
  const { purchases, go } = await queue(3);
  await go();
  const [{ json }] = await repliesTo(purchases);
  await quiet(stack);

  const refund = await stack.cli("refund", json.jobId);

  assert.equal(refund.exitCode, 0, refund.stderr);
  const balances = purchases.map(({ wallet }) => stack.chain.balanceOf(wallet.address));
  assert.deepEqual(await Promise.all(balances), [10_000n, 0n, 0n]);
  const { checked, unexplained } = await cleanAudit(stack);
  assert.equal(checked.transfers, (await stack.chain.charges()).length);
  assert.ok(unexplained.items.every(({ amount }) => amount === "0.000001"));
});

test("the audit takes no batch as proof of a payment that failed in it", async () => {
  const { purchases, trap } = await batchHeld("before", 2);
  const [{ wallet, signed }, sound] = purchases;
  await wallet.cancel(signed);
  trap.lift();
  await repliesTo(purchases);
  const { transactionHash, blockNumber } = await receiptOf(await sound.reply);
  await quiet(stack);

  const change = `state = 'paid', reference = '${transactionHash}', paid_block = ${blockNumber}`;
  const forged = { table: "payment.payments", where: `payer = '${wallet.address}'`, change };
  await expectAuditToCatch(stack, forged, /no such payment/);
});

test("the audit tells apart the transfers in a stranger's batch", async () => {
  const wallet = await stack.wallet(3);
  const [unspent, gift] = [await wallet.sign(), await wallet.sign()];
  const outage = taps.executor.drop("before", "RunJob");
  expectProblem(await stack.http.with(unspent).exec(randomJob()), 503, "unavailable");
  outage.lift();
  const ours = taps.chain.hold("before", send);
  const paid = begin({ wallet, signed: await wallet.sign(), request: randomJob() });
  await ours.reached();
  const hash = await node().writeContract({
    account: privateKeyToAddress(stack.about.payerKey),
    address: multicall,
    abi: parseAbi(["function aggregate((address, bytes)[])"]),
    functionName: "aggregate",
    args: [[paid.signed, unspent, gift].map((each) => [stack.about.usdc, transferData(each)])],
  });
  await node().waitForTransactionReceipt({ hash, pollingInterval: 20 });
  ours.lift();
  assert.equal(transactionOf(await paid.reply), hash);
  await quiet(stack);

  const { owedByUs, unexplained } = await cleanAudit(stack);

  const theirs = ({ items }) => items.filter(({ payer }) => payer === wallet.address);
  assert.deepEqual([theirs(owedByUs).length, theirs(unexplained).length], [1, 1]);
  expectFields(theirs(owedByUs)[0], { detail: /unspent/ });
});

test("max_batch bounds a batch, here with the public chains' build of Multicall3", async (t) => {
  const tempo = await startAnvil("--network=tempo");
  t.after(tempo.stop);
  const bytecode = await tempo.client.getCode({ address: multicall });
  assert.notEqual(bytecode, await node().getCode({ address: multicall }));
  await node().setCode({ address: multicall, bytecode });
  await stack.restart({ payment: { max_batch: 2 } });
  const { purchases, go } = await queue(5);
  await go();
  assert.equal((await expectPaid(purchases)).length, 3);
});

test("with other code at Multicall3's address, nothing is sent there", async () => {
  // It differs only in a last byte that is never run.
  const bytecode = `${await node().getCode({ address: multicall })}00`;
  await node().setCode({ address: multicall, bytecode });
  await stack.restart();
  const used = taps.chain.hold("before", "eth_call").about(multicall);
  const { purchases, go } = await queue(3);

  await go();

  assert.equal((await expectPaid(purchases)).length, 3);
  assert.deepEqual(used.caught, []);
  assert.match(stack.logs()["payment.log"], /no Multicall3/);
});
