// Cards in the audit and in refunds, against the stand-in for Stripe.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { cleanAudit, quiet } from "./harness/books.ts";
import { expectFields, expectProblem, expectResult, randomJob, retrying, useStack, waitFor } from "./harness/index.ts";
import { answer, mppx } from "./harness/mpp.ts";
import { FakeStripe } from "./harness/stripe.ts";

const stripe = await new FakeStripe().start();
const payment = { stripe: stripe.config({ dispute_interval: "200ms" }), settle_timeout: "3s", prices: { tool: "0.50" } };
const stack = await useStack({ config: { payment } });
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
  const [unbooked] = (await cleanAudit(stack)).owedToUs.items;
  expectFields(unbooked, { subject: `job ${bought.jobId}`, amount: "2.00", detail: /tollbox refund/ });

  await expectRefunded(bought, [300, 200]);
});

test("the audit finds money in Stripe that the books lack, and ignores the account's other sales", async () => {
  const [given, template] = [stripe.intents[0], stripe.intents.at(-1)];
  // The payment that was given up above.
  given.status = "succeeded";
  stripe.intents.push(
    { ...template, id: "pi_stray", amount: 700, metadata: { mpp_challenge_id: "a" } },
    { ...template, id: "pi_shop", metadata: {} },
  );

  const { owedByUs, unexplained } = await cleanAudit(stack);

  assert.deepEqual([owedByUs.count, unexplained.count], [1, 1]);
  expectFields(owedByUs.items[0], { amount: "5.00", detail: new RegExp(given.id) });
  expectFields(unexplained.items[0], { subject: "intent pi_stray", amount: "7.00" });
  for (const id of [given.id, "pi_stray"]) stripe.refund(id);
  const later = await cleanAudit(stack);
  assert.deepEqual([later.owedByUs.count, later.unexplained.count], [0, 0]);
});

const actions = async () => (await stack.entries()).flatMap(({ action }) => action ?? []);

test("a dispute freezes its credit, is logged and raises the alarm, until it is won", async () => {
  const [{ holder, intent, jobId }, other] = [await purchase(), await purchase()];
  expectResult(await holder.exec(randomJob()));
  const balance = async () => (await holder.get("/account")).json.balance;

  const dispute = stripe.dispute(intent);
  // Those of other sales push it to the list's second page.
  for (const elsewhere of ["pi_shop", "pi_stray"]) stripe.dispute(elsewhere);

  await waitFor("the freeze", async () => (await balance()) === "0.00");
  expectProblem(await holder.exec(randomJob()), 403, "credit_frozen", /disputed/);
  expectResult(await other.holder.exec(randomJob()));
  await waitFor("the log's entry", async () => (await actions()).includes("FreezeCredit"));
  await waitFor("the gauge", async () => (await stack.metric("payment", "tollbox_payment_disputes")) === 1);
  await quiet(stack);
  const { owedToUs } = await cleanAudit(stack);
  assert.deepEqual(owedToUs.items.map(({ subject, amount }) => [subject, amount]), [[`account ${jobId}`, "0.01"]]);

  dispute.status = "won";

  await waitFor("the credit", async () => (await balance()) === "4.99");
  await waitFor("the log's entry", async () => (await actions()).includes("UnfreezeCredit"));
  assert.equal((await cleanAudit(stack)).owedToUs.count, 0);
});

test("a dispute of a payment that bought no credit is owed to us", async () => {
  const job = { tool: { name: "hash_generate", args: { input: "a" } }, dryRun: false };
  const client = mppx(http, stripe.payer(stripe.grant(50)));
  const paid = await retrying(() => client.post("/exec/tool", job));
  expectResult(paid);
  stripe.dispute(stripe.intents.at(-1).id, "lost");

  const [owed] = await waitFor("the audit", async () => {
    const { items } = (await cleanAudit(stack)).owedToUs;
    return items.length > 0 && items;
  });

  expectFields(owed, { subject: `job ${paid.json.jobId}`, amount: "0.50", detail: /is disputed/ });
});

test("no card is taken while Stripe will not show disputes", async () => {
  const suspended = () => stack.metric("payment", 'tollbox_payment_rail_suspended{method="stripe"}');
  stripe.fault = "disputes";
  await waitFor("the suspension", suspended);
  const [client, before] = [await holding(stripe.grant(500)), stripe.charges];

  // These looks take longer than the breaker waits before it lets a trial through.
  const looks = () => stripe.forwarded.filter((path) => path.startsWith("/v1/disputes")).length;
  const enough = looks() + 8;
  await waitFor("more looks", async () => {
    expectProblem(await buy(client), 503, "settlement_unavailable");
    return looks() >= enough;
  });
  assert.deepEqual(stripe.charges, before);

  stripe.fault = undefined;
  await waitFor("the end of the suspension", async () => (await suspended()) === 0);
  expectResult(await retrying(() => buy(client)));
  await quiet(stack);
});

test("a refund that Stripe does not show is a mismatch", async () => {
  stripe.refunds.at(-1).status = "failed";

  const { exitCode, stdout } = await stack.cli("audit");

  assert.equal(exitCode, 1);
  assert.match(stdout, /its rail shows no such refund/);
});
