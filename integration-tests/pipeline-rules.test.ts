// The rules of the gateway's pipeline. Each test fails without its guard in pipeline/attempt.cc.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import {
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

test("a free job is captured during its Append, and its reply waits for both", async () => {
  const [appends, captures] = [taps.ledger.hold("before", "AppendJob"), taps.payment.hold("before", "Capture")];
  const pending = stack.internal.exec(randomJob());
  await appends.reached();
  (await captures.reached()).drop();
  appends.lift();
  (await captures.reached(2)).pass();
  expectResult(await pending, { charged: false });

  captures.lift();
  taps.ledger.drop("before", "AppendJob");
  expectProblem(await stack.internal.exec(randomJob()), 503, "unavailable");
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
