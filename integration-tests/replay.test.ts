// One payment, one run, one receipt: however a request is repeated, raced or abandoned.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { quiet } from "./harness/books.ts";
import {
  atOnce,
  expectCharges,
  expectProblem,
  expectReplay,
  expectResult,
  orLost,
  PausedJob,
  randomJob,
  useStack,
  waitFor,
  wrap,
} from "./harness/index.ts";

const stack = await useStack();
const { chain, http, taps } = stack;

const newKey = () => ({ "Idempotency-Key": randomUUID() });

/** All are one job's reply, and one of them is the original. */
function expectOneJob(replies) {
  const originals = replies.filter((reply) => !reply.json.replayed);
  for (const reply of originals) expectResult(reply);
  assert.equal(originals.length, 1);
  for (const reply of replies) if (reply !== originals[0]) expectReplay(reply, originals[0]);
}

/** Hangs up on a job in the middle of its run, and returns once payment-svc has been told. */
async function hangUpOn(job, client) {
  const line = new AbortController();
  const abandoned = orLost(client.until(line.signal).exec(job.request));
  await job.running();
  const told = taps.payment.hold("after", "RenewLease");
  line.abort();
  assert.equal(await abandoned, undefined);
  // Field 2 of the request, caller_gone, is true.
  const saysGone = ({ request }) => request.subarray(-2).equals(Buffer.of(0x10, 1));
  await waitFor("word of the hang-up", () => told.caught.some(saysGone));
  told.lift();
}

test("the same payment and request get the stored reply, in any JSON layout", async () => {
  const wallet = await stack.wallet();
  const paying = http.with(await wallet.sign());
  const { command } = randomJob();

  const first = await paying.exec({ command, cwd: "/tmp" });
  const again = await paying.exec(JSON.stringify({ cwd: "/tmp", command }, null, 2));

  expectOneJob([first, again]);
  assert.equal(again.headers.get("payment-response"), first.headers.get("payment-response"));
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("a payment is the same one in another x402 version's header", async () => {
  const wallet = await stack.wallet();
  const payment = await wallet.sign();
  const asV1 = wrap(payment, { version: 1, chainId: chain.id, asset: chain.usdc });
  const request = randomJob();

  const first = await http.with(payment).exec(request);
  const again = await http.with(asV1).exec(request);

  expectReplay(again, first);
  assert.ok(again.headers.has("x-payment-response"));
  assert.equal(stack.runs, 1);
});

test("one header sent 16 times at once: one run, one transfer, 16 equal replies", async () => {
  const wallet = await stack.wallet();
  const paying = http.with(await wallet.sign());
  const request = randomJob();

  expectOneJob(await atOnce(16, () => paying.exec(request)));

  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("the same payment with another request is 409", async () => {
  const wallet = await stack.wallet();
  const paying = http.with(await wallet.sign());
  expectResult(await paying.exec(randomJob()));
  expectProblem(await paying.exec(randomJob()), 409, "conflict");
  assert.equal(stack.runs, 1);
});

test("if the first request had an Idempotency-Key, its payment alone unlocks nothing", async () => {
  const wallet = await stack.wallet();
  const paying = http.with(await wallet.sign());
  const [key, request] = [newKey(), randomJob()];
  const first = await paying.with(key).exec(request);

  expectProblem(await paying.exec(request), 409, "conflict", /Idempotency-Key/);
  expectProblem(await paying.with(newKey()).exec(request), 409, "conflict");
  expectReplay(await paying.with(key).exec(request), first);
  assert.equal(stack.runs, 1);
});

for (const carrier of ["Idempotency-Key", "payment identifier"]) {
  test(`the same ${carrier} replays, and leaves a fresh payment unspent`, async () => {
    const wallet = await stack.wallet();
    const [id, request] = [randomUUID(), randomJob()];
    const inHeader = carrier === "Idempotency-Key";
    const keyed = http.with(inHeader ? { "Idempotency-Key": id } : {});
    const sign = () => wallet.sign(inHeader ? {} : { identifier: id });
    const [original, fresh] = await atOnce(2, sign);
    const first = await keyed.with(original).exec(request);

    expectReplay(await keyed.with(fresh).exec(request), first);
    expectProblem(await keyed.with(await sign()).exec(randomJob()), 409, "conflict");

    assert.equal(stack.runs, 1);
    await expectCharges(wallet, 1);
    assert.deepEqual([await chain.isSpent(original), await chain.isSpent(fresh)], [true, false]);
  });
}

test("two fresh payments at once with one Idempotency-Key: one run, one transfer", async () => {
  const wallet = await stack.wallet();
  const [keyed, request] = [http.with(newKey()), randomJob()];
  const payments = await atOnce(2, () => wallet.sign());

  expectOneJob(await atOnce(2, (index) => keyed.with(payments[index]).exec(request)));

  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("an Idempotency-Key belongs to its payer, or to its API key", async () => {
  const [keyed, request] = [http.with(newKey()), randomJob()];
  const { internalApiKey, adminApiKey } = stack.about;
  const credentials = [
    ...(await atOnce(2, async () => (await stack.wallet()).sign())),
    ...[internalApiKey, adminApiKey].map((key) => ({ "X-API-Key": key })),
  ];
  for (const credential of credentials) {
    const first = await keyed.with(credential).exec(request);
    expectResult(first, { replayed: false });
    expectReplay(await keyed.with(credential).exec(request), first);
  }
  expectProblem(await keyed.exec(request), 402, "payment_required");
  assert.equal(stack.runs, 4);
});

test("after a delivered reply, a fresh payment for the same request buys a new job", async () => {
  const wallet = await stack.wallet();
  const [client, request] = [await wallet.stockClient(http), randomJob()];
  for (let call = 0; call < 5; call++) {
    expectResult(await client.exec(request), { replayed: false });
  }
  assert.equal(stack.runs, 5);
  await expectCharges(wallet, 1, 1, 1, 1, 1);
});

test("a hang-up does not stop the job, and the same header gets the stored reply", async () => {
  const wallet = await stack.wallet();
  const [paying, job] = [http.with(await wallet.sign()), new PausedJob()];
  await hangUpOn(job, paying);
  await job.finish(waitFor("the charge", async () => (await wallet.charges()).length));

  const reply = await paying.exec(job.request);

  expectResult(reply, { replayed: true, charged: true, success: true });
  await stack.verify(job.request, reply);
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("after a hang-up, a fresh payment gets the lost reply: once, and only its payer", async () => {
  const [wallet, other] = await atOnce(2, () => stack.wallet());
  const [client, job] = [await wallet.stockClient(http), new PausedJob()];
  await hangUpOn(job, http.with(await wallet.sign()));
  await job.finish(waitFor("the charge", async () => (await wallet.charges()).length));

  const others = await job.finish(http.with(await other.sign()).exec(job.request));
  expectResult(others, { replayed: false });
  expectResult(await job.finish(client.exec(job.request)), { replayed: true, charged: true });
  await expectCharges(wallet, 1);

  expectResult(await job.finish(client.exec(job.request)), { replayed: false });
  await expectCharges(wallet, 1, 1);
  assert.equal(stack.runs, 3);
});

test("after a hang-up, a new key buys a new job, with a payment and on credit", async () => {
  const wallet = await stack.wallet();
  const { apiKey } = (await (await wallet.stockClient(http)).post("/credits", { amount: "0.05" })).json;
  const ways = [
    async () => http.with(newKey()).with(await wallet.sign()),
    async () => http.with(await wallet.sign({ identifier: randomUUID() })),
    () => http.with(newKey()).with({ "X-API-Key": apiKey }),
  ];
  for (const newClient of ways) {
    const job = new PausedJob();
    await hangUpOn(job, await newClient());
    await job.finish(quiet(stack));

    expectResult(await job.finish((await newClient()).exec(job.request)), { replayed: false });
  }
  assert.equal(stack.runs, 6);
});

test("a fresh payment that follows a hang-up while the job still runs waits for it", async () => {
  const wallet = await stack.wallet();
  const job = new PausedJob();
  await hangUpOn(job, http.with(await wallet.sign()));
  const holds = taps.payment.hold("after", "Hold");
  const retry = http.with(await wallet.sign()).exec(job.request);
  await holds.reached();
  holds.lift();

  expectResult(await job.finish(retry), { replayed: true });

  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});
