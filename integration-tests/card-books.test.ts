// Cards in the audit and in refunds, against the stand-in for Stripe.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { cleanAudit, quiet } from "./harness/books.ts";
import { expectFields, expectProblem, expectResult, retrying, useStack, waitFor } from "./harness/index.ts";
import { answer, mppx } from "./harness/mpp.ts";
import { FakeStripe } from "./harness/stripe.ts";

const stripe = await new FakeStripe().start();
const stack = await useStack({ config: { payment: { stripe: stripe.config(), settle_timeout: "3s" } } });
after(() => stripe.close());
const { http } = stack;

const buy = (client) => client.post("/credits", { amount: "5.00" });
const holding = async (token) => http.with(await answer(await buy(http), stripe.payer(token)));

async function purchase() {
  const client = mppx(http, stripe.payer(stripe.grant(500)));
  const reply = await retrying(() => buy(client));
  expectResult(reply);
  await quiet(stack);
  const holder = http.with({ "X-API-Key": reply.json.apiKey });
  return { client, holder, jobId: reply.json.jobId, intent: stripe.intents.at(-1).id };
}

async function expectRefunded({ client, holder, jobId, intent }, cents) {
  const { stdout } = await waitFor("the refund", async () => {
    const finished = await stack.cli("refund", jobId, "--json");
    return finished.exitCode === 0 && finished;
  });
  const refunds = stripe.refunds.filter(({ payment_intent }) => payment_intent === intent);
  assert.deepEqual(refunds.map(({ amount }) => amount), cents);
  expectFields(JSON.parse(stdout), { amount: "5.00", reference: refunds[0].id });
  assert.equal((await holder.get("/account")).json.balance, "0.00");
  expectProblem(await buy(client), 410, "refunded");
  assert.equal((await cleanAudit(stack)).owedByUs.count, 0);
}

test("a token that does not pay leaves no receipt, and nothing owed", async () => {
  const client = await holding("spt_unknown");
  expectProblem(await retrying(() => buy(client)), 402, "payment_refused");
  await quiet(stack);

  const { owedByUs, owedToUs } = await cleanAudit(stack);

  assert.deepEqual([owedByUs.count, owedToUs.count], [0, 0]);
  assert.deepEqual(await stack.entries(), []);
});

test("a charge that Stripe has not decided is listed until it has", async () => {
  const client = await holding(stripe.grant(500, "processing"));
  expectProblem(await buy(client), 503, "settlement_unknown");
  await quiet(stack);
  const [doubt] = (await cleanAudit(stack)).owedByUs.items;
  expectFields(doubt, { amount: "5.00", detail: /whether the money moved/ });

  stripe.intents.at(-1).status = "canceled";

  expectProblem(await retrying(() => buy(client)), 402, "payment_refused");
  assert.equal((await cleanAudit(stack)).owedByUs.count, 0);
});

test("a refund goes back to the card once, though payment-svc dies as Stripe answers", async () => {
  const bought = await purchase();
  const trap = stripe.hold("after", "/v1/refunds");
  const interrupted = stack.cli("refund", bought.jobId);
  await trap.reached();
  await stack.kill("payment");
  trap.lift("drop");
  assert.equal((await interrupted).exitCode, 1);

  await expectRefunded(bought, [500]);
});

test("what was refunded in Stripe's dashboard is not paid again", async () => {
  const bought = await purchase();
  stripe.refund(bought.intent, 200);

  await expectRefunded(bought, [300, 200]);
});

test("a refund that Stripe does not show is a mismatch", async () => {
  stripe.refunds[0].status = "failed";

  const { exitCode, stdout } = await stack.cli("audit");

  assert.equal(exitCode, 1);
  assert.match(stdout, /its rail shows no such refund/);
});
