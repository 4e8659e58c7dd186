// Denials, limits and overload cost nothing.

import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";

import {
  expectCharges,
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectResult,
  PausedJob,
  randomJob,
  useStack,
  waitFor,
} from "./harness/index.ts";

const stack = await useStack({
  config: { executor: { slots: 1, queue: 1 } },
  policy: {
    version: "1",
    default: "deny",
    tools: { exec: { limits: [{ counter: "jobs", window: "day", max: 2, scope: "grant" }] } },
  },
});
const { taps } = stack;

const hashCall = { tool: { name: "hash_generate", args: { input: "hello" } } };
const dayMs = 86_400_000;
beforeEach(() => waitFor("midnight to pass", () => Date.now() % dayMs < dayMs - 50_000));

const buy = async (wallet, request = randomJob()) =>
  stack.http.with(await wallet.sign()).exec(request);

/** Takes the executor's slot and its place in the queue. Returns how to free them. */
async function fillExecutor() {
  const [wallet, job] = [await stack.wallet(), new PausedJob()];
  const running = buy(wallet, job.request);
  await job.running();
  const queued = buy(wallet);
  await waitFor("a queued job", () => stack.metric("executor", "tollbox_executor_queued_jobs"));
  return async () => {
    for (const reply of await job.finish(Promise.all([running, queued]))) expectResult(reply);
  };
}

test("a denial is 403, for keys too, and leaves the payment and the balance free", async () => {
  const wallet = await stack.wallet(1);
  for (const client of [stack.http.with(await wallet.sign()), stack.internal]) {
    const reply = await client.post("/exec/tool", hashCall);
    expectProblem(reply, 403, "denied", /hash_generate/);
    assert.equal(reply.json.iamApproved, false);
  }
  expectProblem(await stack.http.post("/exec/simulate", hashCall), 403, "denied");
  await expectNothingHappened(stack, wallet);

  const request = randomJob();
  const { decision } = await stack.verify(request, await buy(wallet, request));
  expectFields(decision, { verdict: "allow", rule: "tools.exec", policy: /^sha256:\w{64}$/ });
});

test("over a payer's limit is 429 and unspent, while replays and other payers go on", async () => {
  const wallet = await stack.wallet();
  const [first, request] = [stack.http.with(await wallet.sign()), randomJob()];
  expectResult(await first.exec(request));
  expectResult(await first.exec(request), { replayed: true });
  expectResult(await buy(wallet));
  await stack.kill("iam");
  await stack.ready();

  const payment = await wallet.sign();
  const relabelled = { ...randomJob(), agentId: "someone else" };
  expectProblem(await stack.http.with(payment).exec(relabelled), 429, "rate_limited", /2 calls/);

  assert.equal(stack.runs, 2);
  assert.equal(taps.payment.count("Capture"), 2);
  await expectCharges(wallet, 1, 1);
  expectResult(await first.exec(request), { replayed: true });
  expectResult(await buy(await stack.wallet()));
});

test("a job that never ran does not count against a limit", async () => {
  const wallet = await stack.wallet();
  const outage = taps.executor.drop("before", "RunJob");
  for (let call = 0; call < 3; call++) expectProblem(await buy(wallet), 503, "unavailable");
  outage.lift();

  for (let call = 0; call < 2; call++) expectResult(await buy(wallet));
  await expectCharges(wallet, 1, 1);
});

for (const capture_first of [false, true]) {
  test(`past a full queue it is 503 and unspent, with capture_first ${capture_first}`, async () => {
    if (capture_first) await stack.restart({ gateway: { capture_first } });
    const wallet = await stack.wallet(1);
    const [paying, request] = [stack.http.with(await wallet.sign()), randomJob()];
    const free = await fillExecutor();

    expectProblem(await paying.exec(request), 503, "overloaded");

    await free();
    await expectCharges(wallet);
    expectResult(await paying.exec(request), { charged: true, replayed: false });
    await expectCharges(wallet, 1);
  });
}

test("a job whose capture was declined still counts, since it may yet run", async () => {
  await stack.restart({ gateway: { capture_first: true } });
  const wallet = await stack.wallet();
  async function declined() {
    const captures = taps.payment.hold("before", "Capture");
    const reply = buy(wallet);
    await captures.reached();
    await wallet.empty();
    captures.lift();
    expectProblem(await reply, 402, "payment_refused");
    await wallet.fund(100);
  }
  await declined();
  await declined();

  assert.equal(stack.runs, 0);
  expectProblem(await buy(wallet), 429, "rate_limited");
});
