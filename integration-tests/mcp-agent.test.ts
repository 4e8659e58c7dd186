// sandbox_exec's kind `agent`, against a scripted chat server; and handles for long work.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, beforeEach, test } from "node:test";

import { expectCharges, PausedJob, Sleeper, useStack, waitFor } from "./harness/index.ts";
import { JsonService } from "./harness/json-service.ts";
import {
  anotherGateway,
  connect2025,
  expectAnswer,
  expectRefusal,
  inTurns,
  payByX402,
} from "./harness/mcp.ts";
import { administer, entryOf } from "./harness/policies.ts";

const modelKey = `sk-${randomUUID()}`;
process.env.TEST_MODEL_KEY = modelKey;

/** Each line of its script is a message, an HTTP status, or a function of the last tool result. */
class ScriptedModel extends JsonService {
  script = [];
  asked = [];
  caps = [];
  /** What happens while it thinks. */
  meanwhile;

  async answer(request, body) {
    assert.equal(request.url, "/v1/chat/completions");
    if (request.headers.authorization !== `Bearer ${modelKey}`) return { status: 401, body: {} };
    const { messages, max_completion_tokens } = JSON.parse(body);
    this.caps.push(max_completion_tokens);
    this.asked.push(messages);
    await this.meanwhile?.();
    let line = this.script.shift() ?? 400;
    if (typeof line === "function") line = line(JSON.parse(messages.at(-1).content));
    if (typeof line === "number") return { status: line, body: { error: `bad key ${modelKey}` } };
    const { finish_reason, usage, ...message } = line;
    return { status: 200, body: { choices: [{ finish_reason, message: { role: "assistant", ...message } }], usage } };
  }
}

const toolCall = (text) => ({ id: randomUUID(), function: { name: "bash", arguments: text } });
const runs = (...commands) => ({
  tool_calls: commands.map((command) => toolCall(JSON.stringify({ command }))),
});

const model = await new ScriptedModel().start();
after(() => model.close());
const agent = { url: `${model.url}/v1`, model: "m", api_key_env: "TEST_MODEL_KEY", max_steps: 5, max_tokens: 20_000 };
const conditions = [{ path: "args.command", op: "contains", value: "rm " }];
const stack = await useStack({
  config: { gateway: { agent }, payment: { lease: "4s" } },
  policy: {
    version: "1",
    default: "allow",
    tools: { sandbox_exec: { deny_if: [{ conditions, on_deny: "Delete nothing." }] } },
  },
});
stack.secrets.add(modelKey);
beforeEach(() => void Object.assign(model, { asked: [], caps: [], meanwhile: undefined }));

const client = await connect2025(stack);
const call = (name, args, _meta) => client.callTool({ name, arguments: args, _meta });
const pay = async (wallet, name, args) =>
  call(name, args, await payByX402(stack, wallet.account, await call(name, args)));
const started = await pay(await stack.wallet(), "sandbox_start", {});
const { session_token } = expectAnswer(started);
const task = (params) => ({
  kind: "agent",
  wallet_address: "anon",
  session_token,
  instruction: "Add up 1 to 100.",
  params,
});
const delegate = async (params) => pay(await stack.wallet(), "sandbox_exec", task(params));

test("it finishes a three-step task for one price, and its key stays outside", async () => {
  const wallet = await stack.wallet();
  model.script = [
    runs("seq $LAST > numbers"),
    429,
    runs("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>&- | tr '\\0' '\\n' > seen; true"),
    runs("awk '{sum += $1} END {printf sum}' numbers"),
    ({ stdout }) => ({ content: `The sum is ${stdout}.` }),
  ];

  const result = await pay(wallet, "sandbox_exec", task({ env: { LAST: 100 } }));

  const { steps } = expectAnswer(result, { stopReason: "finished", answer: "The sum is 5050." });
  assert.equal(steps.length, 3);
  assert.equal(model.asked[0][1].content, "Add up 1 to 100.");
  await expectCharges(wallet, 25);
  for (const json of steps) assert.equal((await entryOf(stack, { json })).jobId, json.jobId);
  const { content } = expectAnswer(await call("sandbox_read_file", { path: "seen", session_token }));
  assert.ok(content.includes("LAST=100") && !content.includes(modelKey));
});

test("it stops at its cap on steps, which a caller can only lower", async () => {
  model.script = [runs("echo 1 >> count"), runs("echo 2 >> count", "echo 3 >> count")];
  const { steps } = expectAnswer(await delegate({ max_steps: 2 }), { stopReason: "max_steps" }, true);
  assert.equal(steps.length, 2);
  const count = await call("sandbox_read_file", { path: "count", session_token });
  expectAnswer(count, { content: "1\n2\n" });

  model.script = Array(9).fill({ tool_calls: [toolCall("{not json")] });
  assert.equal(expectAnswer(await delegate(), { stopReason: "max_steps" }, true).steps.length, 5);
  expectRefusal(await call("sandbox_exec", task({ max_steps: 6 })), "invalid_request", /at most 5/);
});

test("an answer that is cut off, withheld or empty is no success, and its commands do not run", async () => {
  for (const [line, stopReason] of [
    [{ finish_reason: "length", content: "The sum is 50" }, "max_tokens"],
    [{ finish_reason: "length", ...runs("echo half a command") }, "max_tokens"],
    [{ finish_reason: "content_filter", content: null }, "content_filter"],
    [{ finish_reason: "stop", content: "" }, "model_error"],
  ]) {
    model.script = [line];
    expectAnswer(await delegate(), { success: false, stopReason, answer: null, steps: [] }, true);
  }
});

test("it stops at its cap on tokens, whether or not the provider counts them", async () => {
  model.script = Array(5).fill({ ...runs("true"), usage: { total_tokens: 7000 } });
  assert.equal(expectAnswer(await delegate(), { stopReason: "max_tokens" }, true).steps.length, 3);
  assert.deepEqual(model.caps, [8192, 8192, 6000]);

  model.script = Array(5).fill({ ...runs("true"), content: "word ".repeat(20_000) });
  assert.equal(expectAnswer(await delegate(), { stopReason: "max_tokens" }, true).steps.length, 1);
});

test("a command that policy denies does not run, and the model is told why", async () => {
  model.script = [
    runs("touch keep"),
    runs("rm keep"),
    ({ refused }) => runs(`ls keep # ${refused.code}`),
    { content: "I may not." },
  ];
  const { steps } = expectAnswer(await delegate());
  assert.match(steps[1].refused.detail, /Delete nothing/);
  assert.deepEqual([steps[2].command, steps[2].stdout], ["ls keep # denied", "keep\n"]);
});

test("a model that fails leaves the job owed, or ends one that has begun", async () => {
  const wallet = await stack.wallet();
  model.script = [401];
  const owed = expectRefusal(await pay(wallet, "sandbox_exec", task()), "paid_not_run", /HTTP 401/);
  assert.ok(!JSON.stringify(owed).includes(modelKey));

  model.script = [runs("true"), 400];
  const retried = await pay(wallet, "sandbox_exec", task());
  expectAnswer(retried, { jobId: owed.jobId, stopReason: "model_error" }, true);
  await expectCharges(wallet, 25);
});

test("a pause ends a task, and leaves owed one that has run nothing", async () => {
  const wallet = await stack.wallet();
  const interrupted = async (commandsFirst: number) => {
    const authorizations = stack.taps.iam.hold("before", "Authorize");
    const result = pay(wallet, "sandbox_exec", task());
    // The task's own unless it is paid for already, and then one for each command.
    const passing = commandsFirst || 1;
    for (let count = 1; count <= passing; count++) (await authorizations.reached(count)).pass();
    await authorizations.reached(passing + 1);
    await administer(stack, "pause", "sandbox_exec");
    authorizations.lift();
    return result.finally(() => administer(stack, "resume", "sandbox_exec"));
  };
  model.script = [runs("true"), runs("true"), runs("true"), runs("never asked for")];
  const { jobId } = expectRefusal(await interrupted(0), "paid_not_run", /paused/);
  expectAnswer(await interrupted(1), { jobId, stopReason: "stopped" }, true);
  assert.equal(model.script.length, 1);
  await expectCharges(wallet, 25);
});

/** A wallet with a session of its own, and a task that names no session. */
async function owner() {
  const wallet = await stack.wallet();
  const { session_token } = expectAnswer(await pay(wallet, "sandbox_start", {}));
  return {
    delegate: () => pay(wallet, "sandbox_exec", { ...task(), session_token: undefined }),
    stop: async () => expectAnswer(await call("sandbox_stop", { session_token })),
  };
}

test("a caller who stops the session once the model is asked pays for the task", async () => {
  const { delegate, stop } = await owner();
  Object.assign(model, { script: [runs("true")], meanwhile: stop });
  const { steps } = expectAnswer(await delegate(), { stopReason: "session_ended", charged: true }, true);
  assert.equal(steps[0].refused.code, "session_stopped");
});

test("an owed task that names no session is refunded once there is none", async () => {
  const { delegate, stop } = await owner();
  model.script = [401];
  const { jobId } = expectRefusal(await delegate(), "paid_not_run");
  await stop();
  assert.equal(expectRefusal(await delegate(), "refunded", /No active sandbox/).jobId, jobId);
});

test("a task's commands have its payer, also when it comes with a key", async () => {
  const wallet = await stack.wallet();
  const { apiKey } = await administer(stack, "keys", "create", "team", "--billing", "per_call");
  const headers = { "X-API-Key": String(apiKey) };
  const keyed = await connect2025(stack, { fetch: (url, init) => fetch(url, { ...init, headers: { ...Object.fromEntries(new Headers(init?.headers)), ...headers } }) });
  const asked = { name: "sandbox_exec", arguments: task() };
  const _meta = await payByX402(stack, wallet.account, await keyed.callTool(asked));
  model.script = [runs("true"), { content: "Done." }];
  expectAnswer(await keyed.callTool({ ...asked, _meta }), { stopReason: "finished" });
  const { jobs } = await administer(stack, "jobs", "--payer", wallet.address);
  assert.equal((jobs as unknown[]).length, 2);
});

test("long work gives a handle, with which another gateway gives the result", async () => {
  const hasty = await anotherGateway(stack, { mcp: { answer_within: "3s" } });
  const there = await connect2025(stack, { fetch: inTurns([hasty]) });
  const [wallet, job] = [await stack.wallet(), new PausedJob()];
  const buy = async (client) => {
    const _meta = await payByX402(stack, wallet.account, await call("exec", job.request));
    return client.callTool({ name: "exec", arguments: job.request, _meta });
  };

  const { handle, jobId } = expectAnswer(await buy(there), { running: true });
  stack.secrets.add(handle);
  const polled = await there.callTool({ name: "get_result", arguments: { handle } });
  expectAnswer(polled, { running: true, handle });
  expectRefusal(await call("get_result", { handle: jobId }), "not_found");

  const result = await job.finish(call("get_result", { handle }));
  const json = expectAnswer(result, { jobId, charged: true, replayed: false });
  await stack.verify(job.request, { json });
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);

  // Once it is collected, the same call is a new job.
  await waitFor("its delivery", async () => (await call("get_result", { handle })).structuredContent.replayed);
  assert.notEqual(expectAnswer(await job.finish(buy(client))).jobId, jobId);
});

test("a task whose gateway died is not started again", async () => {
  const sleeper = new Sleeper();
  const _meta = await payByX402(stack, (await stack.wallet()).account, await call("sandbox_exec", task()));
  model.script = [runs(sleeper.command), { content: "Done anew." }];
  call("sandbox_exec", task(), _meta).catch(() => undefined);
  await waitFor("its command to start", () => sleeper.pids().length);
  await stack.kill("gateway");
  sleeper.wake();
  await stack.ready();

  expectRefusal(await call("sandbox_exec", task(), _meta), "result_lost", /refunded/);
  assert.equal(model.asked.length, 1);
});

test("a task whose executor died under a later command is refunded", async () => {
  const sleeper = new Sleeper();
  model.script = [runs("true"), runs(sleeper.command), runs("true")];
  const result = delegate();
  await waitFor("its command to start", () => sleeper.pids().length);
  await stack.kill("executor");

  expectRefusal(await result, "result_lost", /refunded/);
  assert.equal(model.asked.length, 2);
});

test("if the executor dies while the model thinks, a task goes on only if no file was lost", async () => {
  const crashingAt = async (answers, command) => {
    await stack.ready();
    const { delegate } = await owner();
    const meanwhile = async () => {
      if (model.asked.length !== answers) return;
      await stack.kill("executor");
      await stack.ready();
    };
    Object.assign(model, { script: [runs(command), runs("true"), { content: "Done." }], asked: [], meanwhile });
    return delegate();
  };
  expectAnswer(await crashingAt(1, "true"), { stopReason: "finished", charged: true });
  // A process that runs on may have changed files since any save.
  expectRefusal(await crashingAt(2, "sleep 600 &"), "result_lost", /refunded/);
});
