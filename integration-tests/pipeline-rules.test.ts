// The rules of the gateway's pipeline. Each test fails without its guard in gateway/pipeline/.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { cleanAudit } from "./harness/books.ts";
import {
  atOnce,
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  randomJob,
  retrying,
  runJobByGrpc,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { administer } from "./harness/policies.ts";
import { Session } from "./harness/sessions.ts";

const stack = await useStack({ config: { payment: { lease: "3s", settle_timeout: "1s" } } });
const { chain, http, taps } = stack;

/** Whether a call to the ledger carried this reply's output, which no other run has. */
const carried = (call, reply) => call.request.includes(reply.json.stdout.trim());

test("a job whose capture has begun is not authorized again", async () => {
  const wallet = await stack.wallet();
  const [paying, request] = [http.with(await wallet.sign()), randomJob()];
  await chain.pauseMining();
  expectProblem(await paying.exec(request), 503, "settlement_unknown");
  const authorizations = taps.iam.drop("before", "Authorize");

  expectProblem(await paying.exec(request), 503, "settlement_unknown");
  assert.equal(authorizations.caught.length, 0, "it was authorized while its capture was pending");

  await chain.resumeMining();
  expectResult(await retrying(() => paying.exec(request)), { charged: true });
  expectResult(await paying.exec(request), { replayed: true });
  assert.equal(authorizations.caught.length, 0, "it was authorized once it was paid");
  await expectCharges(wallet, 1);
});

test("a later attempt asks the ledger first", async () => {
  const wallet = await stack.wallet();
  const [paying, request] = [http.with(await wallet.sign()), randomJob()];
  const lostAnswer = taps.ledger.drop("after", "AppendJob");
  expectProblem(await paying.exec(request), 503, "unavailable");
  lostAnswer.lift();

  const noAnswer = taps.ledger.drop("before", "GetJob");
  expectProblem(await paying.exec(request), 503, "unavailable");
  noAnswer.lift();
  const reply = await retrying(() => paying.exec(request));

  assert.equal(stack.runs, 1);
  expectResult(reply, { replayed: true, charged: true });
  assert.ok(carried(lostAnswer.caught[0], reply));
  await expectCharges(wallet, 1);
});

test("an internal call with no key skips payment-svc, and is authorized and receipted", async () => {
  const outage = taps.payment.drop("before", "*");
  const request = randomJob();

  const reply = await stack.internal.exec(request);

  expectResult(reply, { charged: false, replayed: false, paymentProtocol: "internal" });
  assert.equal(taps.iam.count("Authorize"), 1);
  assert.deepEqual((await stack.verify(request, reply)).payment, { protocol: "internal", amount: "0" });
  expectProblem(await stack.internal.with({ "Idempotency-Key": randomUUID() }).exec(request), 503, "unavailable");
  outage.lift();
  const { jobId } = reply.json;
  assert.match(JSON.stringify(await administer(stack, "jobs", "--id", jobId)), new RegExp(jobId));
  assert.match((await stack.cli("jobs", "show", jobId)).stdout, new RegExp(jobId));
  await cleanAudit(stack);
});

test("a second Append returns the first, and the gateway replies with that", async () => {
  // Free, so that no slow settlement can turn the reply under test into a 503.
  const [client, request] = [stack.internal.with({ "Idempotency-Key": randomUUID() }), randomJob()];
  // The first attempt outlives its lease on the way to the ledger, so a second one runs the job.
  const appends = taps.ledger.hold("before", "AppendJob");
  const renewals = taps.payment.drop("before", "RenewLease");
  const older = client.exec(request);
  const firstAppend = await appends.reached(1);
  const newer = client.exec(request);
  await waitFor("the second attempt", () => taps.iam.count("Authorize") === 2);
  renewals.lift();
  const secondAppend = await appends.reached(2);
  const stored = taps.ledger.hold("after", "AppendJob");
  firstAppend.pass();
  await stored.reached();
  stored.lift();
  secondAppend.pass();

  const reply = await newer;

  assert.equal(stack.runs, 2);
  expectResult(reply, { replayed: true });
  assert.ok(carried(firstAppend, reply) && !carried(secondAppend, reply));
  await stack.verify(request, reply);
  const receipts = (await stack.entries()).filter(({ jobId }) => jobId === reply.json.jobId);
  assert.equal(receipts.length, 1);
  await older;
});

test("a stored result leaves only when its hold is paid, on every path", async () => {
  const wallet = await stack.wallet();
  const [payment, request] = [await wallet.sign(), randomJob()];
  const keyed = http.with({ "Idempotency-Key": randomUUID() });
  const paying = keyed.with(payment);
  const withheld = async (client) =>
    expectProblem(await client.exec(request), 503, "settlement_unknown");

  // Straight after the run, and then recalled from the ledger, with the capture never begun.
  const captures = taps.payment.drop("before", "Capture");
  await withheld(paying);
  await withheld(paying);
  await chain.pauseMining();
  captures.lift();

  // With the capture begun: by the same payment, and by its key with a fresh one.
  await withheld(paying);
  await withheld(paying);
  await withheld(keyed.with(await wallet.sign()));
  await expectCharges(wallet);

  await chain.resumeMining();
  expectResult(await retrying(() => paying.exec(request)), { replayed: true, charged: true });
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("a stored result leaves only when its hold is paid, also to a retry or by gRPC", async () => {
  const wallet = await stack.wallet();
  const [payment, request] = [await wallet.sign(), randomJob()];
  const byGrpc = () => runJobByGrpc(stack.about.grpcAddress, "exec", request, payment.headers);
  const stockClient = await wallet.stockClient(http);
  await chain.pauseMining();

  expectFields(await byGrpc(), { code: "Unavailable", stderr: /settlement_unknown/ });
  expectFields(await byGrpc(), { code: "Unavailable", stderr: /settlement_unknown/ });
  expectProblem(await stockClient.exec(request), 503, "settlement_unknown");

  await chain.resumeMining();
  expectResult(await retrying(() => stockClient.exec(request)), { replayed: true, charged: true });
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("a stored result leaves only when its hold is paid, also to a stale attempt", async () => {
  const wallet = await stack.wallet();
  const [paying, request] = [http.with(await wallet.sign()), randomJob()];
  const appended = taps.ledger.hold("after", "AppendJob");
  const renewals = taps.payment.drop("before", "RenewLease");
  const older = paying.exec(request);
  await appended.reached();
  const recalled = taps.ledger.hold("after", "GetJob");
  const newer = retrying(() => paying.exec(request));
  await recalled.reached();
  renewals.lift();

  appended.lift();
  expectProblem(await older, 503, "settlement_unknown");
  await expectCharges(wallet);

  recalled.lift();
  expectResult(await newer, { replayed: true, charged: true });
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("a run is not thrown away because one Append failed", async () => {
  const wallet = await stack.wallet();
  const appends = taps.ledger.drop("before", "AppendJob");
  const reply = http.with(await wallet.sign()).exec(randomJob());
  await appends.reached();
  appends.lift();

  expectResult(await reply, { charged: true, replayed: false });
  assert.equal(stack.runs, 1);
});

/** A session, and a call of one command in it that a wallet pays for. */
async function paidCommand() {
  const [wallet, session] = [await stack.wallet(), await Session.start(stack, stack.internal)];
  const paying = session.as(http.with(await wallet.sign()));
  return { wallet, session, call: () => paying.exec("echo ran >> log; cat log") };
}

/** Asks again for as long as the chain is slow to show the payment. */
const onceSettled = (call) =>
  waitFor("the payment", async () => {
    const reply = await call();
    return reply.json.code !== "settlement_unknown" && reply;
  });

test("a job that was marked and did not start can still run", async () => {
  const { wallet, session, call } = await paidCommand();
  const lostAnswer = taps.payment.drop("after", "MarkStarted");
  expectProblem(await onceSettled(call), 503, "paid_not_run");
  lostAnswer.lift();

  expectResult(await retrying(call), { stdout: "ran\n" });
  await expectCharges(wallet, 1);
  await session.send("DELETE");
});

test("a paid command whose session has ended before it could start is refunded", async () => {
  const { session, call } = await paidCommand();
  const noMark = taps.payment.drop("before", "MarkStarted");
  expectProblem(await onceSettled(call), 503, "paid_not_run");
  noMark.lift();
  await session.send("DELETE");

  expectProblem(await retrying(call), 410, "refunded", /was stopped/);
  expectProblem(await call(), 410, "refunded");
});

test("a paid command whose session was paused before it could start says so, and runs after a resume", async () => {
  const { wallet, session, call } = await paidCommand();
  const noMark = taps.payment.drop("before", "MarkStarted");
  expectProblem(await onceSettled(call), 503, "paid_not_run");
  noMark.lift();
  await session.pause();

  expectProblem(await retrying(call), 409, "session_paused", /send the same request again/);
  await session.resume();
  expectResult(await retrying(call), { stdout: "ran\n" });
  await expectCharges(wallet, 1);
  await session.stop();
});

test("a result that was given up as lost does not leave", async () => {
  const { session, call } = await paidCommand();
  const read = taps.executor.hold("after", "StartCommand");
  const older = onceSettled(call);
  const outcome = await read.reached();
  // The first attempt outlives its lease, and by then the executor has forgotten the command.
  taps.payment.drop("before", "RenewLease");
  read.about("no other command");
  for (let round = 0; round < 7; round++) await atOnce(10, () => session.exec("true"));
  expectProblem(await retrying(call), 410, "result_lost");

  outcome.pass();

  expectProblem(await older, 503, "result_pending");
  expectProblem(await call(), 410, "result_lost");
  await session.send("DELETE");
});

test("a free command whose result is out of reach invites a retry only if it has a key", async () => {
  const session = await Session.start(stack, stack.internal);
  const keyed = session.as(stack.internal.with({ "Idempotency-Key": randomUUID() }));
  const unread = ["StartCommand", "ReadCommand"].map((method) => taps.executor.drop("after", method));

  expectProblem(await session.exec("true"), 410, "result_lost");
  expectProblem(await keyed.exec("echo ran >> log; cat log"), 503, "result_pending");

  for (const trap of unread) trap.lift();
  expectResult(await retrying(() => keyed.exec("echo ran >> log; cat log")), { stdout: "ran\n" });
  await session.send("DELETE");
});
