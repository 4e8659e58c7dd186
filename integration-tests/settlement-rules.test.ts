// Paid means that the token's own logs show it. Unknown is 503, never 402.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  decodeHeader,
  expectCharges,
  expectProblem,
  expectResult,
  PausedJob,
  randomJob,
  retrying,
  settlementOf,
  stranger,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { byEvm, mppx } from "./harness/mpp.ts";

const stack = await useStack({ config: { payment: { settle_timeout: "2s", rpc_timeout: "2s" } } });
const { chain, http, taps } = stack;

const send = "eth_sendRawTransaction";

/** Pays for a job, and does `meddle` on chain while it runs. Its outcome may take a retry. */
async function meddleMidRun(meddle) {
  const wallet = await stack.wallet(5);
  const [payment, job] = [await wallet.sign(), new PausedJob()];
  const ask = () => job.finish(retrying(() => http.with(payment).exec(job.request)));
  const first = retrying(() => http.with(payment).exec(job.request));
  await job.running();
  const transaction = await meddle(wallet, payment);
  return { wallet, job, ask, transaction, reply: await job.finish(first) };
}

async function expectNoSettlement(wallet) {
  const payer = wallet.address.toLowerCase();
  const theirs = (await stack.entries()).filter((entry) =>
    JSON.stringify(entry).toLowerCase().includes(payer),
  );
  assert.deepEqual(
    theirs.map(({ kind }) => kind),
    ["job"],
  );
}

test("paid means the token's logs show it, in anyone's transaction", async () => {
  const { wallet, reply, transaction } = await meddleMidRun((_, payment) => chain.submit(payment));

  expectResult(reply, { charged: true, success: true });
  assert.equal(decodeHeader(reply.headers.get("payment-response")).transaction, transaction);
  assert.equal((await settlementOf(stack, reply)).reference, transaction);
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("it is paid also when a stranger's transaction overtakes ours on its way", async () => {
  const wallet = await stack.wallet();
  const [payment, request] = [await wallet.sign(), randomJob()];
  const ours = taps.chain.hold("before", send).about(wallet.address);
  const pending = retrying(() => http.with(payment).exec(request));
  await ours.reached();
  const transaction = await chain.submit(payment);
  ours.lift();

  const reply = await pending;

  expectResult(reply, { charged: true });
  assert.equal((await settlementOf(stack, reply)).reference, transaction);
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("an authorization that is cancelled mid-run is 402, with no result", async () => {
  const { wallet, reply, ask } = await meddleMidRun((wallet, payment) => wallet.cancel(payment));

  expectProblem(reply, 402, "payment_refused");
  expectProblem(await ask(), 402, "payment_refused");
  assert.equal(stack.runs, 1);
  await expectCharges(wallet);
  await expectNoSettlement(wallet);
});

test("a result that another protocol pays for in the end still agrees with its receipt", async () => {
  const [wallet, job] = [await stack.wallet(5), new PausedJob()];
  const [payment, keyed] = [await wallet.sign(), http.with({ "Idempotency-Key": crypto.randomUUID() })];
  const first = retrying(() => keyed.with(payment).exec(job.request));
  await job.running();
  await wallet.cancel(payment);
  expectProblem(await job.finish(first), 402, "payment_refused");

  const reply = await mppx(keyed, byEvm(wallet.account)).exec(job.request);

  expectResult(reply, { paymentProtocol: "x402", charged: true });
  const { json: proof } = await http.get(`/proofs/${reply.json.proofHash}`);
  assert.equal(JSON.parse(proof.receipt).payment.protocol, "x402");
  assert.equal((await settlementOf(stack, reply)).payment.protocol, "mpp");
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

for (const [where, terms, ...charges] of [
  ["to a stranger", { to: stranger() }],
  ["to a smaller transfer to us", { value: 1n }, 1n],
]) {
  test(`a nonce that is diverted mid-run ${where} is 402, with no result`, async () => {
    const { wallet, reply, ask } = await meddleMidRun(async (wallet, { authorization }) =>
      chain.submit(await wallet.sign({ nonce: authorization.nonce, ...terms })),
    );

    expectProblem(reply, 402, "payment_refused");
    expectProblem(await ask(), 402, "payment_refused");
    assert.equal(stack.runs, 1);
    const amounts = (await wallet.charges()).map(({ amount }) => amount);
    assert.deepEqual(amounts, charges);
    await expectNoSettlement(wallet);
  });
}

test("a wallet emptied mid-run is 402; after a refill its header gets the result", async () => {
  const { wallet, job, reply, ask } = await meddleMidRun((wallet) => wallet.empty());
  expectProblem(reply, 402, "payment_refused");
  expectProblem(await ask(), 402, "payment_refused");
  await expectCharges(wallet);

  await wallet.fund(1);
  const paid = await ask();

  expectResult(paid, { charged: true, replayed: true });
  await stack.verify(job.request, paid);
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("a declined payment that someone lands later still buys its result", async () => {
  let declined;
  const { wallet, reply, ask } = await meddleMidRun((wallet, payment) => {
    declined = payment;
    return wallet.empty();
  });
  expectProblem(reply, 402, "payment_refused");
  await wallet.fund(1);
  // payment-svc may get there first.
  await chain.submit(declined).catch(() => undefined);

  const paid = await ask();

  expectResult(paid, { charged: true, replayed: true });
  await settlementOf(stack, paid);
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

/** Each starts a fault that hides a payment's fate, and returns how to end it. */
const unknownFates = {
  "the transaction stays pending": async () => {
    await chain.pauseMining();
    return () => chain.resumeMining();
  },
  "the node refuses the connection to send it": () => {
    const trap = taps.chain.drop("before", send);
    return () => trap.lift();
  },
  "the node accepts the transaction, then times out": (wallet) => {
    const accepted = taps.chain.hold("after", send).about(wallet.address);
    const silence = accepted.reached().then(() => taps.chain.hold("before", "*"));
    return async () => {
      (await silence).lift("drop");
      accepted.lift("drop");
    };
  },
};

for (const [fault, begin] of Object.entries(unknownFates)) {
  for (const retry of ["the same header", "a fresh payment"]) {
    test(`unknown is 503, never 402: ${fault}; ${retry} then gets the result`, async () => {
      const wallet = await stack.wallet(retry === "the same header" ? 1 : 2);
      const client =
        retry === "the same header"
          ? http.with(await wallet.sign())
          : await wallet.stockClient(http);
      const request = randomJob();
      const end = await begin(wallet);

      const unknown = await client.exec(request);
      expectProblem(unknown, 503, "settlement_unknown", /again/);
      expectProblem(await client.exec(request), 503, /^settlement_/);
      await end();
      const reply = await retrying(() => client.exec(request));

      expectResult(reply, { jobId: unknown.json.jobId, charged: true, replayed: true });
      assert.equal(stack.runs, 1);
      await settlementOf(stack, reply);
      await expectCharges(wallet, 1);
    });
  }
}

test("a capture that has begun is finished, though the caller never returns", async () => {
  const wallet = await stack.wallet();
  const outage = taps.chain.drop("before", send);
  const unknown = await http.with(await wallet.sign()).exec(randomJob());
  expectProblem(unknown, 503, "settlement_unknown");

  outage.lift();

  await waitFor("the charge", async () => (await wallet.charges()).length);
  await settlementOf(stack, unknown);
  await expectCharges(wallet, 1);
});
