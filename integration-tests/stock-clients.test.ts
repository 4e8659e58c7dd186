// The cases that broke other sellers, with each unmodified client on one route.
// TOLLBOX_TEST_LONG makes it 50 payers at once.

import assert from "node:assert/strict";
import { after, beforeEach, describe, test } from "node:test";

import { Credential } from "mppx";

import { quiet } from "./harness/books.ts";
import {
  atOnce,
  cent,
  decodeHeader,
  encodeHeader,
  expectProblem,
  expectReplay,
  expectResult,
  orLost,
  randomJob,
  retrying,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { byEvm, challengesOf, mppx } from "./harness/mpp.ts";
import { startTempo } from "./harness/tempo.ts";

const crowd = process.env.TOLLBOX_TEST_LONG ? 50 : 4;

const tempo = await startTempo();
const stack = await useStack({
  config: { gateway: { trusted_proxies: "127.0.0.1" }, payment: { tempo: tempo.config, settle_timeout: "3s" } },
});
beforeEach(() => tempo.tap.reset());
after(() => tempo.stop());
const { chain, http, taps } = stack;

const onBase = (pay) => ({ newWallet: (cents) => stack.wallet(cents), tap: taps.chain, pay });
const clients = {
  "@x402/fetch": onBase((wallet, client) => wallet.stockClient(client)),
  "x402-fetch": onBase((wallet, client) => wallet.stockClientV1(client)),
  "mppx by evm": onBase((wallet, client) => mppx(client, byEvm(wallet.account))),
  "mppx by tempo": {
    newWallet: tempo.wallet,
    tap: tempo.tap,
    pay: (wallet, client) => mppx(client, wallet.payer),
  },
};

const amountsOf = async (wallet) => (await wallet.charges()).map(({ amount }) => amount);

async function expectOneSale(wallet) {
  assert.equal(stack.runs, 1);
  assert.deepEqual(await amountsOf(wallet), [cent]);
}

const elsewhere = { "X-Forwarded-For": "203.0.113.7" };

/** Every envelope that the server takes, around just the part of a payment that a chain shows. */
async function copiesOf(headers) {
  const quote = await http.exec({});
  const [accepted] = decodeHeader(quote.headers.get("payment-required")).accepts;
  const inX402 = (payload) => [
    { "X-PAYMENT": encodeHeader({ x402Version: 1, scheme: "exact", network: "base-sepolia", payload }) },
    { "PAYMENT-SIGNATURE": encodeHeader({ x402Version: 2, accepted, payload }) },
    { "PAYMENT-SIGNATURE": encodeHeader({ x402Version: 2, accepted: { ...accepted, extra: {} }, payload }) },
  ];
  if (!headers.authorization) return inX402(decodeHeader(headers["payment-signature"] ?? headers["x-payment"]).payload);

  const { challenge: first, payload } = Credential.deserialize(headers.authorization);
  const challenge = challengesOf(quote).find(({ method }) => method === first.method);
  const inMpp = { Authorization: Credential.serialize({ challenge, payload }) };
  return first.method === "evm" ? [inMpp, ...inX402({ signature: payload.signature, authorization: payload })] : [inMpp];
}

for (const [name, { newWallet, tap, pay }] of Object.entries(clients)) {
  /** The header that the stock client signed, and did not send. It answers a quote, which is bound to no body. */
  async function headerOf(wallet) {
    const headers = {};
    const intercepting = http.through((inner) => async (input, init) => {
      const request = new Request(input, init);
      for (const header of ["payment-signature", "x-payment", "authorization"]) {
        if (request.headers.has(header)) headers[header] = request.headers.get(header);
      }
      return Object.keys(headers).length > 0 ? new Response(null, { status: 503 }) : inner(request);
    });
    await (await pay(wallet, intercepting)).exec({});
    return headers;
  }
  const signed = async (wallet) => http.with(await headerOf(wallet));

  /** Hangs up once the result is stored, and returns when the job is charged and at rest. */
  async function loseReply(wallet, client, request) {
    const line = new AbortController();
    const appended = taps.ledger.hold("after", "AppendJob");
    const lost = orLost(client.until(line.signal).exec(request));
    await appended.reached();
    line.abort();
    assert.equal(await lost, undefined);
    appended.lift();
    await waitFor("the charge", async () => (await wallet.charges()).length);
    await quiet(stack);
  }

  describe(name, () => {
    test("one header sent 16 times at once: one run, one transfer, 16 equal replies", async () => {
      const [wallet, request] = [await newWallet(), randomJob()];
      const client = await signed(wallet);

      const replies = await atOnce(16, () => retrying(() => client.exec(request)));

      for (const reply of replies) expectResult(reply, { stdout: replies[0].json.stdout });
      expectReplay(await client.exec(request), replies[0]);
      expectProblem(await client.exec(randomJob()), 409, "conflict");
      await expectOneSale(wallet);
    });

    test("a wallet with one cent sends 8 payments at once: one run, seven 402s", async () => {
      const wallet = await newWallet(1);
      const payments = await atOnce(8, () => signed(wallet));

      const replies = await atOnce(8, (index) => {
        const request = randomJob();
        return retrying(() => payments[index].exec(request));
      });

      const [sold, ...refused] = replies.toSorted((a, b) => a.status - b.status);
      expectResult(sold);
      for (const reply of refused) expectProblem(reply, 402, "payment_refused", /too little/);
      await expectOneSale(wallet);
    });

    test("the reply is lost, and the same header gets the stored one", async () => {
      const [wallet, request] = [await newWallet(), randomJob()];
      const client = await signed(wallet);
      await loseReply(wallet, client, request);

      expectResult(await retrying(() => client.exec(request)), { replayed: true });
      await expectOneSale(wallet);
    });

    test("the reply is lost: a new Idempotency-Key buys a new job, and a call with none collects it", async () => {
      const [wallet, request] = [await newWallet(), randomJob()];
      await loseReply(wallet, await signed(wallet), request);

      const keyed = await pay(wallet, http.with({ "Idempotency-Key": "new" }));
      expectResult(await retrying(() => keyed.exec(request)), { replayed: false });
      await quiet(stack);
      const moved = await pay(wallet, http.with(elsewhere));
      expectResult(await retrying(() => moved.exec(request)), { replayed: true });

      assert.equal(stack.runs, 2);
      assert.deepEqual(await amountsOf(wallet), [cent, cent]);
    });

    for (const key of [{}, { "Idempotency-Key": "1" }]) {
      test(`what the chain shows replays nothing, with ${key["Idempotency-Key"] ? "a short" : "no"} key`, async () => {
        const [wallet, request, client] = [await newWallet(), randomJob(), http.with(key)];
        const header = await headerOf(wallet);
        const first = await retrying(() => client.with(header).exec(request));
        expectResult(first);

        // Version 1 echoes nothing of the offer, so its client is known by its address.
        const byAddress = "x-payment" in header;
        for (const copy of await copiesOf(header)) {
          const reply = await client.with(byAddress ? elsewhere : {}).with(copy).exec(request);
          if (copy.Authorization) expectProblem(reply, 402, "payment_refused");
          else expectProblem(reply, 409, "conflict");
        }

        expectReplay(await client.with(byAddress ? {} : elsewhere).with(header).exec(request), first);
        await expectOneSale(wallet);
      });
    }

    test("two fresh payments at once with one Idempotency-Key buy one run", async () => {
      const [wallet, request] = [await newWallet(), randomJob()];
      const client = await pay(wallet, http.with({ "Idempotency-Key": "one" }));

      const [first, second] = await atOnce(2, () => retrying(() => client.exec(request)));

      expectResult(first, { jobId: second.json.jobId });
      await expectOneSale(wallet);
    });

    test("a broadcast times out: 503, and then the header and the client both get the result", async () => {
      const wallet = await newWallet();
      const retries = [await signed(wallet), await pay(wallet, http)];
      const requests = [randomJob(), randomJob()];
      const faults = [
        tap.drop("after", "eth_sendRawTransaction"),
        tap.drop("before", "eth_getTransactionReceipt"),
      ];
      const unknown = await atOnce(2, (index) => retries[index].exec(requests[index]));
      for (const reply of unknown) expectProblem(reply, 503, "settlement_unknown");
      for (const fault of faults) fault.lift();

      for (const [index, client] of retries.entries()) {
        const { jobId } = unknown[index].json;
        expectResult(await retrying(() => client.exec(requests[index])), { jobId });
      }
      assert.equal(stack.runs, 2);
      assert.deepEqual(await amountsOf(wallet), [cent, cent]);
    });

    test(`${crowd} payers at once each move exactly the price`, async () => {
      const wallets = [];
      while (wallets.length < crowd) wallets.push(await newWallet());

      await atOnce(crowd, async (index) => {
        const [client, request] = [await pay(wallets[index], http), randomJob()];
        expectResult(await retrying(() => client.exec(request)), { charged: true });
        assert.deepEqual(await amountsOf(wallets[index]), [cent]);
      });

      assert.equal(stack.runs, crowd);
    });

    // On Tempo the payer pays the fee.
    if (tap !== taps.chain) return;

    test("with an empty gas wallet it is 503 before anything runs", async () => {
      const wallet = await newWallet();
      await chain.setGas(0);
      const reply = await (await pay(wallet, http)).exec(randomJob());
      await chain.setGas(1);

      expectProblem(reply, 503, "settlement_unavailable");
      assert.deepEqual([stack.runs, await wallet.charges()], [0, []]);
    });
  });
}
