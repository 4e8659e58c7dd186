// The cases that broke other sellers, with each unmodified client on one route.
// TOLLBOX_TEST_LONG makes it 50 payers at once.

import assert from "node:assert/strict";
import { after, beforeEach, describe, test } from "node:test";

import {
  atOnce,
  cent,
  expectProblem,
  expectReplay,
  expectResult,
  orLost,
  randomJob,
  retrying,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { byEvm, mppx } from "./harness/mpp.ts";
import { startTempo } from "./harness/tempo.ts";

const crowd = process.env.TOLLBOX_TEST_LONG ? 50 : 4;

const tempo = await startTempo();
const stack = await useStack({ config: { payment: { tempo: tempo.config, settle_timeout: "3s" } } });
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

for (const [name, { newWallet, tap, pay }] of Object.entries(clients)) {
  /** Gives a client that repeats the header which the stock client signed, and did not send. */
  async function signed(wallet) {
    const headers = {};
    const intercepting = http.through((inner) => async (input, init) => {
      const request = new Request(input, init);
      for (const header of ["payment-signature", "x-payment", "authorization"]) {
        if (request.headers.has(header)) headers[header] = request.headers.get(header);
      }
      return Object.keys(headers).length > 0 ? new Response(null, { status: 503 }) : inner(request);
    });
    await (await pay(wallet, intercepting)).exec(randomJob());
    return http.with(headers);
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
      const [wallet, request, line] = [await newWallet(), randomJob(), new AbortController()];
      const client = await signed(wallet);
      const appended = taps.ledger.hold("after", "AppendJob");
      const lost = orLost(client.until(line.signal).exec(request));
      await appended.reached();
      line.abort();
      assert.equal(await lost, undefined);
      appended.lift();
      await waitFor("the charge", async () => (await wallet.charges()).length);

      expectResult(await retrying(() => client.exec(request)), { replayed: true });
      await expectOneSale(wallet);
    });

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
