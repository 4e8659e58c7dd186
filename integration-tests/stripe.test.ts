// Cards, through the unmodified mppx and a stand-in for Stripe.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, beforeEach, test } from "node:test";

import { Receipt } from "mppx";

import {
  atOnce,
  expectFields,
  expectProblem,
  expectResult,
  randomJob,
  retrying,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { answer, challengesOf, expectMppProblem, mppx } from "./harness/mpp.ts";
import { FakeStripe } from "./harness/stripe.ts";

const stripe = await new FakeStripe().start();
const stack = await useStack({
  config: { payment: { stripe: stripe.config(), settle_timeout: "3s", prices: { tool: "0.50" } } },
});
stack.secrets.add(stripe.secretKey);
beforeEach(() => stripe.reset());
after(() => stripe.close());
const { http } = stack;

const intents = "/v1/payment_intents";
const buy = (client, amount = "5.00") => client.post("/credits", { amount });
const holding = async (token?: string) => http.with(await answer(await buy(http), stripe.payer(token)));

async function balanceOf({ json }) {
  return (await http.with({ "X-API-Key": json.apiKey }).get("/account")).json.balance;
}

test("a card is offered only for $0.50 or more", async () => {
  const methods = async (amount) => challengesOf(await buy(http, amount)).map((c) => c.method);
  assert.deepEqual(await methods("0.49"), ["evm"]);
  assert.deepEqual(await methods("0.50"), ["evm", "stripe"]);
});

test("mppx buys credit, which then pays for calls", async () => {
  const bought = await buy(mppx(http, stripe.payer()));

  expectResult(bought, { paymentProtocol: "mpp", charged: true, balance: "5.00" });
  const receipt = Receipt.deserialize(bought.headers.get("payment-receipt") ?? "");
  expectFields(receipt, { method: "stripe", reference: stripe.intents[0].id });
  const call = await http.with({ "X-API-Key": String(bought.json.apiKey) }).exec(randomJob());
  expectResult(call, { paymentProtocol: "credit" });
  assert.equal(await balanceOf(bought), "4.99");
  assert.deepEqual(stripe.charges, [500]);
});

test("a repeated token buys once, under its own challenge or a new one", async () => {
  const token = stripe.grant(10_000);
  const client = await holding(token);

  const replies = await atOnce(8, () => retrying(() => buy(client)));

  for (const reply of replies) expectResult(reply, { jobId: replies[0].json.jobId });
  // As a buyer would whose reply was lost, and who has only the token.
  const again = await buy(mppx(http, stripe.payer(token)));
  expectResult(again, { jobId: replies[0].json.jobId, replayed: true });
  assert.equal(await balanceOf(again), "5.00");
  expectProblem(await buy(mppx(http, stripe.payer(token)), "6.00"), 409, "conflict");
  assert.deepEqual(stripe.charges, [500]);
});

test("Stripe charges and its reply is lost: 503, and then one charge, across a crash", async () => {
  const client = await holding();
  const lost = stripe.drop("after", intents);
  expectProblem(await buy(client), 503, "settlement_unknown");
  await stack.kill("payment");
  lost.lift();

  assert.equal(await balanceOf(await retrying(() => buy(client))), "5.00");
  assert.deepEqual(stripe.charges, [500]);
});

test("after a 503, mppx called again with its random Idempotency-Key pays no more", async () => {
  const client = mppx(http.with({ "Idempotency-Key": randomUUID() }), stripe.payer());
  const lost = stripe.drop("after", intents);
  expectProblem(await buy(client), 503, "settlement_unknown");
  lost.lift();

  assert.equal(await balanceOf(await retrying(() => buy(client))), "5.00");
  assert.deepEqual(stripe.charges, [500]);
});

test("one token that races under several keys buys once", async () => {
  const client = await holding();
  const replies = await atOnce(16, () =>
    retrying(() => buy(client.with({ "Idempotency-Key": randomUUID() }))),
  );
  const [sold, ...refused] = replies.toSorted((a, b) => a.status - b.status);
  assert.deepEqual(stripe.charges, [500]);
  assert.equal(await balanceOf(sold), "5.00");
  for (const reply of refused) expectProblem(reply, 409, "conflict");
});

test("a key that could be guessed opens no other buyer's credit", async () => {
  const keyed = http.with({ "Idempotency-Key": "buy-five-dollars-of-credit" });
  expectResult(await buy(mppx(keyed, stripe.payer())));
  const guess = keyed.with(await answer(await buy(http), stripe.payer("spt_guess")));
  expectMppProblem(await retrying(() => buy(guess)), "verification-failed");
});

test("a payment that is processing is 503 until it succeeds", async () => {
  const client = await holding(stripe.grant(500, "processing"));
  expectProblem(await buy(client), 503, "settlement_unknown");
  stripe.intents[0].status = "succeeded";
  assert.equal(await balanceOf(await retrying(() => buy(client))), "5.00");
});

test("a card that does not pay gets 402, and its job never runs", async () => {
  const job = { tool: { name: "hash_generate", args: { input: "a" } }, dryRun: false };
  const send = async (token) => {
    const credential = await answer(await http.post("/exec/tool", job), stripe.payer(token));
    return retrying(() => http.with(credential).post("/exec/tool", job));
  };
  const unpaid = [stripe.grant(50, "declined"), stripe.grant(50, "requires_action"), stripe.grant(49)];
  for (const token of [...unpaid, "spt_unknown"]) {
    expectMppProblem(await send(token), "verification-failed");
  }
  assert.equal(stack.runs, 0);

  expectResult(await send(stripe.grant(50)));
  assert.deepEqual(stripe.charges, [50]);
});

test("a token for a smaller amount buys no larger one", async () => {
  // The challenge of a quote is bound to no body, so only its amount stands in the way.
  const quoted = http.with(await answer(await http.post("/credits", {}), stripe.payer()));
  expectMppProblem(await buy(quoted, "50.00"), "payment-insufficient");
  assert.equal(stripe.count(intents), 0);
});

test("each refusal names its own cause", async () => {
  for (const [token, error, detail] of [
    [stripe.grant(500, "declined"), "card_declined", /card was declined/],
    [stripe.grant(499), "card_token_refused", /for too little/],
    ["spt_nobodys", "card_token_refused", /networkId/],
    [stripe.grant(500, "requires_action"), "card_requires_action", /3-D Secure/],
  ]) {
    const client = await holding(token);
    expectFields((await retrying(() => buy(client))).json, { status: 402, error, detail });
  }
});

test("a card that needs 3-D Secure is declined only once it can no longer be charged", async () => {
  const client = await holding(stripe.grant(500, "requires_action"));
  expectProblem(await retrying(() => buy(client)), 402, "payment_refused");

  stripe.authenticate(stripe.intents[0]);

  assert.deepEqual(stripe.charges, []);
});

test("a buyer who passes 3-D Secure before it is cancelled gets the credit", async () => {
  const client = await holding(stripe.grant(500, "requires_action"));
  const creation = stripe.hold("after", intents);
  const bought = retrying(() => buy(client));
  await creation.reached();
  const cancellation = stripe.hold("before", `${intents}/${stripe.intents[0].id}/cancel`);
  creation.lift();
  await cancellation.reached();

  stripe.authenticate(stripe.intents[0]);
  cancellation.lift();

  assert.equal(await balanceOf(await bought), "5.00");
  assert.deepEqual(stripe.charges, [500]);
});

const suspended = () => stack.metric("payment", 'tollbox_payment_rail_suspended{method="stripe"}');
const decided = (send) => waitFor("Stripe's answer", async () => {
  const reply = await send();
  return reply.json.code !== "settlement_unknown" && reply;
});

for (const fault of ["key", "parameter_unknown"]) {
  test(`a refusal of our ${fault} is 503 and suspends cards, and the same token pays afterwards`, async () => {
    const client = await holding();
    stripe.fault = fault;
    expectProblem(await decided(() => buy(client)), 503, "settlement_unavailable", /nothing was charged/);
    assert.equal(await suspended(), 1);

    stripe.fault = undefined;

    assert.equal(await balanceOf(await retrying(() => buy(client))), "5.00");
    assert.deepEqual(stripe.charges, [500]);
    assert.equal(await suspended(), 0);
  });
}

test("a key that is refused after a lost reply leaves the charge in doubt, and not denied", async () => {
  const client = await holding();
  const lost = stripe.drop("after", intents);
  const first = buy(client);
  // Each try may be sent twice, if its connection was an old one.
  await lost.reached(3);
  stripe.fault = "key";
  lost.lift();
  await waitFor("the suspension", suspended);
  expectProblem(await first, 503, "settlement_unknown");

  stripe.fault = undefined;

  assert.equal(await balanceOf(await retrying(() => buy(client))), "5.00");
  assert.deepEqual(stripe.charges, [500]);
});

test("a refusal that we do not know, or that Stripe remembers, ends without blaming the card", async () => {
  for (const [fault, suspends] of [["something_new", 0], ["testmode_charges_only", 1]]) {
    const client = await holding();
    stripe.fault = fault;
    const { json } = await retrying(() => buy(client));
    expectFields(json, { status: 402, error: "charge_refused", detail: /did not blame the card/ });
    assert.equal(await suspended(), suspends);
  }
});
