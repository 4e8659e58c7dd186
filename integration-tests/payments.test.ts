// Many payments at once, and a seller that cannot settle.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  atOnce,
  expectCharges,
  expectNothingHappened,
  expectProblem,
  expectResult,
  randomJob,
  retrying,
  useStack,
  waitFor,
} from "./harness/index.ts";

const stack = await useStack({ config: { payment: { rpc_timeout: "20s" } } });
const { chain, http, taps } = stack;

const hashOf = (input) => ({ tool: { name: "hash_generate", args: { input } } });

test("a wallet with one cent sends 8 payments at once: one run, seven 402s", async () => {
  const wallet = await stack.wallet(1);
  const payments = await atOnce(8, () => wallet.sign());

  const replies = await atOnce(8, (index) => http.with(payments[index]).exec(randomJob()));

  const [sold, ...refused] = replies.toSorted((a, b) => a.status - b.status);
  expectResult(sold);
  for (const reply of refused) expectProblem(reply, 402, "payment_refused");
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("a wallet can be spent to its last cent, one call straight after another", async () => {
  const wallet = await stack.wallet(3);
  const client = await wallet.stockClient(http);
  for (let call = 0; call < 3; call++) expectResult(await client.exec(randomJob()));
  expectProblem(await client.exec(randomJob()), 402, "payment_refused");
  await expectCharges(wallet, 1, 1, 1);
});

test("50 payers at once on one gas key all settle, and each proof verifies", async () => {
  const wallets = await atOnce(50, () => stack.wallet(1));
  const payments = await atOnce(50, (index) => wallets[index].sign());

  await atOnce(50, async (index) => {
    const request = hashOf(`payer ${index}`);
    const reply = await http.with(payments[index]).post("/exec/tool", request);
    expectResult(reply, { charged: true, replayed: false });
    // Others are still appending.
    await stack.verify(request, reply, "hash_generate");
    await expectCharges(wallets[index], 1);
  });

  assert.equal(stack.runs, 50);
});

test("a burst of 64 calls from one payer queues, and none is refused", async () => {
  const wallet = await stack.wallet(64);
  const payments = await atOnce(64, () => wallet.sign());

  const replies = await atOnce(64, (index) => http.with(payments[index]).exec(randomJob()));

  for (const reply of replies) expectResult(reply, { success: true, replayed: false });
  assert.equal(stack.runs, 64);
  assert.equal(await chain.balanceOf(wallet.address), 0n);
});

test("with an empty gas wallet it is 503 before anything runs, until a refill", async () => {
  const wallet = await stack.wallet();
  const [paying, request] = [http.with(await wallet.sign()), randomJob()];
  await chain.setGas(0);

  expectProblem(await paying.exec(request), 503, "settlement_unavailable");
  await expectNothingHappened(stack, wallet);

  await chain.setGas(1);
  expectResult(await retrying(() => paying.exec(request)), { replayed: false });
  await expectCharges(wallet, 1);
});

test("a chain outage stops sales, but not internal keys, replays or /readyz", async () => {
  const wallet = await stack.wallet();
  const [paying, request] = [http.with(await wallet.sign()), randomJob()];
  const spent = http.with(await (await stack.wallet()).sign());
  expectResult(await spent.exec(request));
  await stack.reset();
  const outage = taps.chain.drop("before", "*");

  expectProblem(await paying.exec(request), 503, "settlement_unavailable");
  await expectNothingHappened(stack, wallet);
  expectResult(await stack.internal.exec(request), { success: true });
  expectResult(await spent.exec(request), { replayed: true });
  await stack.kill("payment");
  await stack.ready();
  expectResult(await stack.internal.exec(request), { success: true });

  outage.lift();
  expectResult(await retrying(() => paying.exec(request)), { replayed: false });
  await expectCharges(wallet, 1);
});

test("a node that hangs holds up neither internal keys nor /readyz", async () => {
  const payments = await atOnce(24, async () => (await stack.wallet()).sign());
  const hang = taps.chain.hold("before", "*");
  const holds = taps.payment.count("Hold");
  let answered = 0;
  const stuck = atOnce(payments.length, async (index) => {
    await http.with(payments[index]).post("/exec/tool", hashOf("stuck"));
    answered++;
  });
  await waitFor("the holds", () => taps.payment.count("Hold") >= holds + payments.length);

  expectResult(await stack.internal.post("/exec/tool", hashOf("free")));
  assert.equal((await http.get("/readyz")).status, 200);

  assert.equal(answered, 0, "the internal call waited for the chain");
  hang.lift();
  await stuck;
});
