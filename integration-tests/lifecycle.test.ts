// Starting and stopping, in each mode. Every test has a stack of its own.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import {
  cannotChangeUser,
  expectFields,
  expectProblem,
  expectReplay,
  expectResult,
  ordinaryUid,
  orLost,
  PausedJob,
  randomJob,
  runJobByGrpc,
  services,
  settlementOf,
  Sleeper,
  Stack,
  waitFor,
} from "./harness/index.ts";
import { Session } from "./harness/sessions.ts";

async function start(context, options) {
  const stack = await Stack.start(options);
  context.after(() => stack.close({ keepFiles: !context.passed }));
  return stack;
}

test("keys, receipts, results, claims and the chain survive a restart", async (context) => {
  const stack = await start(context);
  const [wallet, request] = [await stack.wallet(), randomJob()];
  const payment = await wallet.sign();
  const outbox = stack.taps.ledger.drop("before", "AppendSettlement");
  const first = await stack.http.with(payment).exec(request);
  const { logKey, internalApiKey } = stack.about;

  await stack.restart();
  outbox.lift();

  expectFields(stack.about, { logKey, internalApiKey });
  await stack.verify(request, first);
  expectReplay(await stack.http.with(payment).exec(request), first);
  expectProblem(await stack.http.with(payment).exec(randomJob()), 409, "conflict");
  await settlementOf(stack, first);
  expectResult(await stack.http.with(await wallet.sign()).exec(randomJob()), { charged: true });
  assert.equal((await stack.chain.charges(wallet.address)).length, 2);
  assert.equal(stack.runs, 2);
});

test("a stop serves sessions for drain_sessions, and then finishes the calls that are open", async (context) => {
  const stack = await start(context, { config: { executor: { drain_sessions: "10m" } } });
  const [session, job] = [await Session.start(stack, stack.internal), new PausedJob()];
  const reply = orLost(stack.http.with(await (await stack.wallet()).sign()).exec(job.request));
  await job.running();

  stack.interrupt();
  await waitFor("the stop to begin", () => stack.output.includes("Stopping"));
  expectResult(await session.exec("sleep 0.5; echo kept > work"));
  expectResult(await session.exec("cat work"), { stdout: "kept\n" });
  assert.equal((await session.send("DELETE")).status, 200);

  await waitFor("the gateway to close", () => stack.logs()["gateway.log"].includes('"stopping"'));
  // Long enough for a stop that allows a call only a few seconds to cut it off.
  await sleep(7000);
  expectResult(await job.finish(reply), { success: true, charged: true });
  await stack.ended();
  assert.doesNotMatch(Object.values(stack.logs()).join(""), /calls still open/);
});

test("a second signal cuts a stop short, and leaves no job running", async (context) => {
  const config = { gateway: { limits: { timeout: "5m" } }, executor: { drain_sessions: "10m" } };
  const stack = await start(context, { config });
  const sleeper = new Sleeper();
  await Session.start(stack, stack.internal);
  const reply = orLost(stack.internal.exec({ command: sleeper.command, timeout_ms: 280_000 }));
  await waitFor("the job to start", () => sleeper.pids().length);

  stack.interrupt();
  await waitFor("the wait for sessions", () => stack.output.includes("Serving open sessions"));
  stack.interrupt();

  await stack.ended();
  assert.equal(await reply, undefined);
  await waitFor("the job to end", () => sleeper.pids().length === 0);
});

test("an expired result is 410, and free calls are limited", async (context) => {
  const config = { ledger: { result_ttl: "1s" }, iam: { free_calls_per_minute: 2 } };
  const stack = await start(context, { config });
  const [wallet, request] = [await stack.wallet(), randomJob()];
  const keyed = stack.http.with({ "Idempotency-Key": crypto.randomUUID() });
  const paying = keyed.with(await wallet.sign());
  const first = await paying.exec(request);

  await waitFor("the result to expire", async () => (await paying.exec(request)).status !== 200);

  expectProblem(await paying.exec(request), 410, "result_expired");
  expectProblem(await keyed.with(await wallet.sign()).exec(request), 410, "result_expired");
  await stack.verify(request, first);
  assert.equal(stack.runs, 1);
  assert.equal((await wallet.charges()).length, 1);

  // A new minute may begin among them.
  const call = { tool: { name: "hash_generate", args: { input: "free" } } };
  const replies = [];
  while (replies.length < 5) replies.push(await stack.http.post("/exec/simulate", call));
  expectResult(replies[0]);
  expectProblem(replies.find(({ status }) => status !== 200) ?? replies[4], 429, "rate_limited");
  expectResult(await stack.internal.post("/exec/simulate", call));
});

test("in-house mode needs no anvil, makes no offer, and takes only keys", async (context) => {
  const config = {
    payments: "off",
    local: { anvil: "/nonexistent/anvil" },
    // So that the test also holds where no cgroup can be made.
    executor: { require_cgroups: false },
  };
  const stack = await start(context, { plain: true, config });
  const { about, http } = stack;
  const request = { command: "echo hi" };
  const key = { "x-api-key": about.internalApiKey };

  const reply = await runJobByGrpc(about.grpcAddress, "exec", request, key);

  expectFields(reply.json, { stdout: "hi\n", paymentProtocol: "internal", charged: false });
  await stack.verify(request, reply);
  expectFields(await stack.cli("verify", reply.json.proofHash), { exitCode: 0 });
  expectResult(await stack.internal.exec(request), { charged: false });
  assert.deepEqual(Object.keys(about.pids).toSorted(), [...services, "postgres"].toSorted());
  expectFields(about, { rpcUrl: undefined, payerKey: undefined, payTo: undefined });

  assert.equal((await runJobByGrpc(about.grpcAddress, "exec", request)).code, "Unauthenticated");
  for (const path of ["/exec", "/exec/tool", "/exec/simulate"]) {
    expectProblem(await http.post(path, {}), 401, "api_key_required");
  }
  for (const path of ["/exec/tools", "/log/checkpoint", `/proofs/${reply.json.proofHash}`]) {
    expectProblem(await http.get(path), 401, "api_key_required");
  }
  for (const path of ["/healthz", "/readyz", "/health.json"]) {
    assert.equal((await http.get(path)).status, 200);
  }
});

test("a wrong name for the token stops start-up, which gives the right one", async (context) => {
  const config = { payment: { token: { name: "USD Coin" } } };
  await assert.rejects(start(context, { plain: true, config }), /payment cannot start.*\bUSDC\b/);
});

test("an ordinary user can run the stack", { skip: await cannotChangeUser() }, async (context) => {
  const stack = await start(context, { plain: true, asOrdinaryUser: true });
  const [wallet, request] = [await stack.wallet(), randomJob()];

  const reply = await (await wallet.stockClient(stack.http)).exec(request);

  expectResult(reply, { success: true, charged: true });
  await stack.verify(request, reply);
  for (const [name, pid] of Object.entries(stack.about.pids)) {
    assert.equal(statSync(`/proc/${pid}`).uid, ordinaryUid, name);
  }
  const hasCgroups = await stack.metric("executor", "tollbox_executor_cgroup_version");
  assert.equal(stack.output.includes("WITHOUT CGROUPS"), !hasCgroups);
});
