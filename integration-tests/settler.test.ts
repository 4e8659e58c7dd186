// The gas key on a chain whose fees move, whose blocks are undone, and whose nodes misbehave.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { beforeEach, test } from "node:test";

import { keccak256, parseEther, parseGwei, parseTransaction, toHex } from "viem";
import { generatePrivateKey } from "viem/accounts";

import { cleanAudit, quiet, sql } from "./harness/books.ts";
import { down, FaultyNode, flaky, honest, limitingLogs, stalledAt } from "./harness/faulty-node.ts";
import {
  atOnce,
  cent,
  expectCharges,
  expectNothingHappened,
  expectProblem,
  expectResult,
  PausedJob,
  randomJob,
  retrying,
  settlementOf,
  Stack,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { freePort } from "./harness/ports.ts";
import { SmartAccount } from "./harness/smart-account.ts";

const port = await freePort();
const nodes = [0, 1].map(() => new FaultyNode(`http://127.0.0.1:${port}`));
const urls = await Promise.all(nodes.map((node) => node.start()));
const ceiling = parseGwei("4");
const payment = {
  rpc_url: urls.join(),
  max_fee_gwei: 4,
  replace_after: "1s",
  settle_timeout: "3s",
  allowances: { max_debt: "0.01" },
};
const stack = await useStack({ config: { local: { rpc_port: port }, payment } });

async function anvil(method, ...params) {
  const { result, error } = await nodes[0].ask({ method, params });
  assert.equal(error, undefined);
  return result;
}

async function setBaseFee(gwei) {
  await anvil("anvil_setNextBlockBaseFeePerGas", toHex(parseGwei(gwei)));
  await anvil("evm_mine");
}

const head = async () => Number(await anvil("eth_blockNumber"));
const gasNonce = async () =>
  Number(await anvil("eth_getTransactionCount", stack.about.gasAddress, "latest"));
const allBehave = (conduct) => nodes.forEach((node) => (node.conduct = conduct));
const calls = (method) => nodes.flatMap((node) => node.history).filter((c) => c.method === method);
const broadcasts = () =>
  calls("eth_sendRawTransaction").map(({ params: [raw] }) => ({
    hash: keccak256(raw),
    ...parseTransaction(raw),
  }));

/** A new wallet's one payment. `send` presents it, and `result` does so until there is an answer. */
async function purchase(request = randomJob()) {
  const wallet = await stack.wallet(1);
  const signed = await wallet.sign();
  const send = () => stack.http.with(signed).exec(request);
  return { wallet, signed, send, result: () => retrying(send) };
}

/** A node that says it has taken each transaction, and drops it. */
const swallowing = (call, ask) =>
  call.method === "eth_sendRawTransaction" ? { result: keccak256(call.params[0]) } : ask(call);
const takeNonce = async () =>
  anvil("anvil_setNonce", stack.about.gasAddress, toHex((await gasNonce()) + 1));
const holder = (apiKey) => stack.http.with({ "X-API-Key": apiKey });
const until = (apiKey, field, value) =>
  waitFor(`${field} to be ${value}`, async () => {
    return (await holder(apiKey).get("/account")).json[field] === value;
  });
const adminActions = async () =>
  (await stack.entries()).flatMap((entry) => (entry.kind === "admin" ? [entry.action] : []));

/** A way to send one purchase of credit, again and again. */
async function creditPurchase(wallet, cents) {
  const signed = await wallet.sign({ value: BigInt(cents) * cent });
  const key = { "Idempotency-Key": randomUUID() };
  return () => stack.http.with(signed).with(key).post("/credits", { amount: cents / 100 });
}

/** Grants an allowance to today's gas key, and makes a call on it, which is redeemed at once. */
async function callOnAllowance(wallet) {
  const application = await wallet.application(await wallet.delegate(50));
  const { apiKey } = (await stack.http.post("/allowances", application)).json;
  const [client, job] = [holder(apiKey).with({ "Idempotency-Key": randomUUID() }), randomJob()];
  expectResult(await retrying(() => client.exec(job)), { charged: true });
  return apiKey;
}

async function paidJob() {
  const { wallet, result } = await purchase();
  const { jobId } = (await result()).json;
  await quiet(stack);
  return { wallet, jobId };
}

const nonces = () => new Set(broadcasts().map((sent) => sent.nonce)).size;

beforeEach(async () => {
  for (const node of nodes) node.reset();
  await setBaseFee("0.1");
});

test("the gas gauge follows the wallet with no call made", async () => {
  await stack.chain.setGas(12.5);
  const gauge = () => stack.metric("payment", "tollbox_payment_gas_balance_ether");
  await waitFor("the gauge", async () => Math.abs((await gauge()) - 12.5) < 1e-9);
});

test("while fees are above the ceiling nothing runs, and the payment is good afterwards", async () => {
  const { wallet, send, result } = await purchase();
  await setBaseFee("5");
  expectProblem(await send(), 503, "settlement_unavailable", /fees/);
  await expectNothingHappened(stack, wallet);

  await setBaseFee("1");
  expectResult(await result(), { charged: true });
});

test("fees that pass the ceiling mid-run are waited out", async () => {
  const job = new PausedJob();
  const { wallet, send, result } = await purchase(job.request);
  const first = send();
  await job.running();
  await setBaseFee("5");
  expectProblem(await job.finish(first), 503, "settlement_unknown");
  assert.deepEqual(broadcasts(), []);

  await setBaseFee("1");
  expectResult(await result(), { charged: true, replayed: true });
  await expectCharges(wallet, 1);
});

test("a stuck transaction is replaced at higher fees, up to the ceiling and no further", async () => {
  const { wallet, send, result } = await purchase();
  await setBaseFee("0.8");
  await stack.chain.pauseMining();
  expectProblem(await send(), 503, "settlement_unknown");
  const atTheTop = () => broadcasts().filter((sent) => (sent.maxFeePerGas * 9n) / 8n > ceiling);
  await waitFor("the dearest offer to be repeated", () => atTheTop().length >= 3);

  await stack.chain.resumeMining();

  const { reference } = await settlementOf(stack, await result());
  assert.equal(reference, atTheTop()[0].hash);
  assert.ok(new Set(broadcasts().map((sent) => sent.hash)).size > 1);
  assert.equal(new Set(broadcasts().map((sent) => sent.nonce)).size, 1);
  assert.ok(broadcasts().every((sent) => sent.maxFeePerGas <= ceiling));
  await expectCharges(wallet, 1);
});

test("the first signing counts, if it is the one that is mined", async () => {
  const { wallet, send, result } = await purchase();
  await stack.chain.pauseMining();
  let first;
  allBehave((call, ask) => {
    if (call.method !== "eth_sendRawTransaction") return ask(call);
    first ??= call.params[0];
    return first === call.params[0] ? ask(call) : { result: keccak256(call.params[0]) };
  });
  expectProblem(await send(), 503, "settlement_unknown");
  await waitFor("a replacement", () => broadcasts().some(({ hash }) => hash !== keccak256(first)));

  await stack.chain.resumeMining();

  assert.equal((await settlementOf(stack, await result())).reference, keccak256(first));
  await expectCharges(wallet, 1);
});

test("a settlement that a reorganization undoes is sent again, with no further call", async () => {
  const { wallet, result } = await purchase();
  const before = await anvil("evm_snapshot");
  await settlementOf(stack, await result());
  allBehave(down);
  await anvil("evm_revert", before);
  await expectCharges(wallet);

  allBehave(honest);

  await waitFor("the transfer", async () => (await wallet.charges()).length);
  await expectCharges(wallet, 1);
});

test("a nonce that another sender takes holds up no payment", async () => {
  const { wallet, send, result } = await purchase();
  allBehave((call, ask) => (call.method === "eth_sendRawTransaction" ? {} : ask(call)));
  expectProblem(await send(), 503, "settlement_unknown");
  await takeNonce();

  allBehave(honest);

  expectResult(await result(), { charged: true });
  await expectCharges(wallet, 1);
});

test("a nonce that another sender takes holds up no refund", async () => {
  const { wallet, jobId } = await paidJob();
  for (const node of nodes) node.reset();
  allBehave(swallowing);
  await stack.cli("refund", jobId);
  await waitFor("the refund to be sent", nonces);
  await takeNonce();

  allBehave(honest);

  await waitFor("the refund", async () => (await stack.cli("refund", jobId)).exitCode === 0);
  assert.equal(await stack.chain.balanceOf(wallet.address), cent);
});

test("a redemption whose nonce is taken is sent again, whatever else its wallet pays us", async () => {
  const wallet = await SmartAccount.deploy(stack, 100);
  allBehave(swallowing);
  const apiKey = await callOnAllowance(wallet);
  await waitFor("the redemption to be sent", nonces);
  await takeNonce();
  await wallet.transfer(stack.chain.payTo, 7n * cent);
  await sql(stack, "UPDATE payment.redemptions SET sent_at = sent_at - interval '1 hour'");

  allBehave(honest);

  await until(apiKey, "owed", "0.00");
  assert.deepEqual(await wallet.payments(), [7n * cent, cent]);
});

test("credit whose purchase is undone is frozen, until the money comes after all", async () => {
  const wallet = await stack.wallet(25);
  const before = await anvil("evm_snapshot");
  const { apiKey, jobId } = (await retrying(await creditPurchase(wallet, 25))).json;
  expectResult(await holder(apiKey).exec(randomJob()));
  allBehave(down);
  await anvil("evm_revert", before);
  await wallet.empty();

  allBehave(honest);

  await until(apiKey, "balance", "0.00");
  expectProblem(await holder(apiKey).exec(randomJob()), 403, "credit_frozen", /\$0\.25 of/);
  assert.equal(stack.runs, 1);
  await waitFor("the log's entry", async () => (await adminActions()).includes("FreezeCredit"));
  const { owedToUs } = await cleanAudit(stack);
  const { amount, detail } = owedToUs.items.find(({ subject }) => subject.includes(jobId));
  assert.equal(amount, "0.01");
  assert.match(detail, /\$0\.25 of its credit is frozen/);
  assert.match((await stack.cli("refund", jobId)).stderr, /was undone/);

  await wallet.fund(25);

  await until(apiKey, "balance", "0.24");
  expectResult(await holder(apiKey).exec(randomJob()));
  await expectCharges(wallet, 25);
  await waitFor("the log's entry", async () => (await adminActions()).includes("UnfreezeCredit"));
  await cleanAudit(stack);
});

test("a purchase of credit that is undone and loses its nonce is collected again, unfrozen", async () => {
  const freezes = async () => (await adminActions()).filter((name) => name === "FreezeCredit");
  const [wallet, earlier] = [await stack.wallet(25), await freezes()];
  const before = await anvil("evm_snapshot");
  const { apiKey } = (await retrying(await creditPurchase(wallet, 25))).json;
  allBehave(down);
  await anvil("evm_revert", before);
  await takeNonce();
  await anvil("evm_mine");

  allBehave(honest);

  await waitFor("the transfer", async () => (await wallet.charges()).length);
  expectResult(await holder(apiKey).exec(randomJob()));
  await expectCharges(wallet, 25);
  assert.deepEqual(await freezes(), earlier);
});

test("either node will do while the other is down", async () => {
  for (const node of nodes) {
    allBehave(honest);
    node.conduct = down;
    const { wallet, result } = await purchase();
    expectResult(await result(), { charged: true });
    await expectCharges(wallet, 1);
  }
});

test("a node that has stopped following the chain is left for the next", async () => {
  const { wallet, result } = await purchase();
  const conduct = stalledAt(await head());
  let stalled;
  for (const node of nodes) {
    node.conduct = (call, ask) => ((stalled ??= node) === node ? conduct(call, ask) : ask(call));
  }

  expectResult(await result(), { charged: true });
  await expectCharges(wallet, 1);
});

test("nodes that lag behind one address cost no second transaction and no 402", async () => {
  const purchases = await atOnce(8, () => purchase());
  const [lagging, nonceBefore] = [stalledAt(await head()), await gasNonce()];
  let turn = 0;
  allBehave((call, ask) => (++turn % 3 === 0 ? lagging(call, ask) : ask(call)));

  const replies = await Promise.all(purchases.map(({ result }) => result()));

  for (const reply of replies) expectResult(reply, { charged: true });
  for (const { wallet } of purchases) await expectCharges(wallet, 1);
  const charges = await Promise.all(purchases.map(({ wallet }) => wallet.charges()));
  const useful = new Set(charges.map(([{ transaction }]) => transaction));
  assert.equal((await gasNonce()) - nonceBefore, useful.size);
});

test("a stranger's settlement is found far back, on a node that limits log ranges", async () => {
  const job = new PausedJob();
  const { signed, result } = await purchase(job.request);
  allBehave(limitingLogs(10));
  const pending = result();
  await job.running();
  const transaction = await stack.chain.submit(signed);
  await anvil("anvil_mine", toHex(45));

  const reply = await job.finish(pending);

  assert.equal((await settlementOf(stack, reply)).reference, transaction);
  assert.ok(calls("eth_getLogs").some((call) => call.error));
});

test("replies that are dropped or throttled get no call refused", async () => {
  const purchases = await atOnce(12, () => purchase());
  nodes[0].conduct = down;
  nodes[1].conduct = flaky(7);

  const replies = await Promise.all(purchases.map(({ send }) => send()));

  // On a slow machine a caller's wait for the chain may run out, which is no refusal.
  const refusals = replies.filter(({ json }) => json.code && json.code !== "settlement_unknown");
  assert.deepEqual(refusals, []);
  for (const { result } of purchases) expectResult(await result(), { charged: true });
  for (const { wallet } of purchases) await expectCharges(wallet, 1);
});

test("what an earlier gas key left unmined is paid once, and holds nothing up", async () => {
  const [refunded, paying] = [await paidJob(), await purchase()];
  const debtor = await SmartAccount.deploy(stack, 100);
  const earlierKey = stack.about.gasAddress;
  for (const node of nodes) node.reset();
  allBehave(swallowing);
  expectProblem(await paying.send(), 503, "settlement_unknown");
  await stack.cli("refund", refunded.jobId);
  const earlierAllowance = await callOnAllowance(debtor);
  await waitFor("all three to be sent", () => nonces() === 3);
  await stack.chain.setGas(0);
  await stack.restart({ payment: { gas_key_file: stack.file("gas.key", generatePrivateKey()) } });

  allBehave(honest);

  expectResult(await paying.result(), { charged: true });
  await waitFor("the refund", () => stack.chain.balanceOf(refunded.wallet.address).then(Boolean));
  await until(await callOnAllowance(debtor), "owed", "0.00");
  assert.deepEqual(await debtor.payments(), [cent]);

  await anvil("anvil_setBalance", earlierKey, toHex(parseEther("1")));

  await until(earlierAllowance, "owed", "0.00");
  assert.deepEqual(await debtor.payments(), [cent, cent]);
  assert.equal(await stack.chain.balanceOf(refunded.wallet.address), cent);
  await expectCharges(paying.wallet, 1);
  await cleanAudit(stack);
});

test("a large purchase waits for more confirmations than a cent does", async () => {
  await stack.restart({ payment: { large_confirmations: 3 } });
  expectResult(await (await purchase()).result(), { charged: true });
  const wallet = await stack.wallet(100);
  const buy = await creditPurchase(wallet, 100);
  expectProblem(await buy(), 503, "settlement_unknown");
  await waitFor("the transfer", async () => (await wallet.charges()).length);
  await anvil("evm_mine");
  expectProblem(await buy(), 503, "settlement_unknown");

  await anvil("evm_mine");

  expectResult(await retrying(buy), { balance: "1.00" });
  await expectCharges(wallet, 100);
});

test("with three confirmations, a transfer counts only two blocks later", async () => {
  await stack.restart({ payment: { confirmations: 3 } });
  const { wallet, send, result } = await purchase();
  expectProblem(await send(), 503, "settlement_unknown");
  await waitFor("the transfer", async () => (await wallet.charges()).length);
  await anvil("evm_mine");
  expectProblem(await send(), 503, "settlement_unknown");

  await anvil("evm_mine");

  expectResult(await result(), { charged: true });
  await expectCharges(wallet, 1);
});

test("a fallback node on another chain stops the start", async () => {
  nodes[1].conduct = (call, ask) => (call.method === "eth_chainId" ? { result: "0x1" } : ask(call));
  await assert.rejects(Stack.start({ config: { payment } }), /two chains, 84532 and 1/);
});
