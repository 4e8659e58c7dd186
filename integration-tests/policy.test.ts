// A policy's rules, on every route, and what is recorded of each decision.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import {
  atOnce,
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectResult,
  grpcurl,
  run,
  runJobByGrpc,
  Stack,
  tollbox,
  useStack,
} from "./harness/index.ts";
import {
  createKey,
  entryOf,
  readFromCheckout,
  reloading,
  withTimeLeft,
} from "./harness/policies.ts";
import { Session } from "./harness/sessions.ts";

const stack = await useStack({ policy: { version: "1", default: "allow" } });
const usePolicy = (policy) => reloading(stack, () => stack.file("policy.json", policy));
const allowing = (rest) => ({ version: "1", default: "allow", ...rest });
const denyIf = (path, op, value) => ({ deny_if: [{ conditions: [{ path, op, value }] }] });
const hash = (args, more) => ({ tool: { name: "hash_generate", args }, ...more });
const internalKey = () => ({ "x-api-key": stack.about.internalApiKey });

test("of 30 Python calls at once from one grant, exactly 10 run", async () => {
  await usePolicy(readFromCheckout("examples/policies/python-only.json"));
  const [agent, other] = [await createKey(stack, "agent"), await createKey(stack, "other")];
  const python = (client, index) =>
    client.post("/tools/tool_compute_sandbox/run", {
      python_code: `result = ${index}`,
      agentId: `agent-${index}`,
    });
  await withTimeLeft(60, 15);

  const replies = await atOnce(30, (index) => python(agent.client, index));

  const refused = replies.filter(({ status }) => status !== 200);
  assert.equal(refused.length, 20);
  for (const reply of refused) expectProblem(reply, 429, "rate_limited", /10 calls per minute/);
  assert.equal(stack.runs, 10);
  expectResult(await python(other.client, 7), { result: 7 });
  expectProblem(await agent.client.exec({ command: "true" }), 403, "denied");
});

test("a rule gives one answer on every route, however the argument is spelt", async () => {
  await usePolicy(allowing({ tools: { hash_generate: denyIf("args.algorithm", "eq", "sha256") } }));
  const wallet = await stack.wallet();
  for (const algorithm of ["sha256", "SHA-256", null, undefined]) {
    const args = { input: "a", algorithm };
    for (const reply of [
      await stack.internal.post("/exec/tool", hash(args, { dryRun: false, agentId: "admin" })),
      await stack.http.with(await wallet.sign()).post("/exec/tool", hash(args)),
      await stack.http.post("/exec/simulate", hash(args)),
    ]) {
      expectProblem(reply, 403, "denied");
      assert.equal(reply.json.rule, "tools.hash_generate.deny_if[0]");
    }
    const byGrpc = await runJobByGrpc(stack.about.grpcAddress, "hash_generate", args, internalKey());
    assert.equal(byGrpc.code, "PermissionDenied");
  }
  await expectNothingHappened(stack, wallet);
  expectResult(await stack.http.post("/exec/simulate", hash({ input: "a", algorithm: "md5" })));
});

test("a rule can test the payer, the price and dryRun", async () => {
  const [banned, welcome] = [await stack.wallet(), await stack.wallet()];
  await usePolicy(
    allowing({
      tools: { hash_generate: { require: [{ path: "dryRun", op: "eq", value: true }] } },
      all_tools: {
        deny_if: [
          {
            conditions: [
              { path: "payer", op: "in", value: [banned.address] },
              { path: "price", op: "gte", value: 0.01 },
            ],
            on_deny: "Not you.",
          },
        ],
      },
    }),
  );
  const buy = async (wallet) => stack.http.with(await wallet.sign()).exec({ command: "true" });
  expectProblem(await buy(banned), 403, "denied", /^Not you\.$/);
  expectResult(await buy(welcome), { charged: true });
  const real = await stack.internal.post("/exec/tool", hash({ input: "" }, { dryRun: false }));
  expectProblem(real, 403, "denied", /requires dryRun eq true/);
});

test("what is hidden is neither listed nor run", async () => {
  const listings = async () => {
    const method = "tollbox.gateway.v1.GatewayService/ListOperations";
    const byGrpc = await grpcurl(stack.about.grpcAddress, method, {}, internalKey());
    const { tools } = (await stack.http.get("/exec/tools")).json;
    return [tools, byGrpc.json.operations].map((all) =>
      all.some(({ name }) => name === "hash_generate"),
    );
  };
  assert.deepEqual(await listings(), [true, true]);
  await usePolicy(allowing({ hide: ["hash_generate"] }));
  assert.deepEqual(await listings(), [false, false]);
  expectProblem(await stack.internal.post("/exec/tool", hash({ input: "" })), 403, "denied");
});

test("a bad edit is reported with its line, and the policy before it stays", async () => {
  const good = allowing({ tools: { exec: denyIf("args.command", "contains", "curl") } });
  const text = JSON.stringify(good, null, 2).replaceAll("\n", "\r\n");
  const path = join(stack.folder, "policy.json");
  await reloading(stack, () => writeFileSync(path, `\uFEFF${text}`, "utf16le"));
  const bad = text.replace("args.command", "args.comand");
  await reloading(stack, () => writeFileSync(path, bad), "refused");

  const complaint = /policy\.json:10: .*did you mean \\?"command\\?"/;
  assert.match(Object.values(stack.logs()).join(), complaint);
  expectProblem(await stack.internal.exec({ command: "curl" }), 403, "denied");
  expectResult(await stack.internal.exec({ command: "true" }));

  const checked = await run(tollbox, ["policy", "check", path]);
  assert.equal(checked.exitCode, 2);
  assert.match(checked.stderr, complaint);
  await assert.rejects(Stack.start({ policy: JSON.parse(bad), plain: true }), complaint);
});

test("what restricts exec holds wherever a command or code can run, until the policy names it", async () => {
  const exec = {
    deny_if: [
      { path: "args.command", op: "contains", value: "rm -rf" },
      { path: "args.timeout_ms", op: "gt", value: 60_000 },
    ],
    rate_limit: "2/day",
  };
  await usePolicy(allowing({ tools: { exec } }));
  await withTimeLeft(86_400, 60);
  const { client } = await createKey(stack, "held-to-exec");
  const session = await Session.start(stack, client);
  const python = () => client.post("/tools/tool_compute_sandbox/run", { python_code: "result = 1" });
  const sandboxRun = (body) => client.post("/v1/sandbox/execute", body);

  for (const [reply, rule] of [
    [await session.exec("rm -rf x"), "tools.exec.deny_if[0]"],
    [await session.exec({ command: "sleep 1", background: true }), "tools.exec.deny_if[1]"],
    [await sandboxRun({ command: ["rm", "-rf", "x"] }), "tools.exec.deny_if[0]"],
    [await sandboxRun({ command: ["sh", "-c", "rm -rf x"] }), "tools.exec.deny_if[0]"],
    [await sandboxRun({ runtime: "python", code: "print(1)" }), "tools.exec"],
    [await python(), "tools.exec"],
  ]) {
    expectProblem(reply, 403, "denied");
    assert.equal(reply.json.rule, rule);
  }
  expectResult(await client.exec({ command: "true" }));
  expectResult(await session.exec("true"));
  expectProblem(await session.exec("true"), 429, "rate_limited");

  await usePolicy(allowing({ tools: { exec, sandbox_exec: {}, tool_compute_sandbox: {} } }));
  expectResult(await session.exec("rm -rf x"));
  expectResult(await python());
  await session.send("DELETE");
});

test("`policy check` warns when one shell is denied and another is open", async () => {
  const path = stack.file("shells.json", allowing({ tools: { exec: { action: "deny" }, "sandbox.run": {} } }));
  const checked = await run(tollbox, ["policy", "check", path]);
  assert.equal(checked.exitCode, 0);
  assert.match(checked.stderr, /^warning: exec is denied, but .* sandbox\.run/);
  assert.equal((await run(tollbox, ["policy", "check", "--strict", path])).exitCode, 1);
});

test("a denial is in the log, with its grounds and nothing private", async () => {
  await usePolicy(allowing({ tools: { exec: { action: "deny", reason: "private words" } } }));
  const { stdout } = await run(tollbox, ["policy", "check", "--json", `${stack.folder}/policy.json`]);
  const { client, id } = await createKey(stack, "private-grant");
  const reply = await client.exec({ command: "private command", agentId: "private label" });

  const entry = await entryOf(stack, reply);
  expectFields(entry, { kind: "denial", operation: "exec", code: "denied" });
  const policy = JSON.parse(stdout).digest;
  assert.deepEqual(entry.decision, { verdict: "deny", policy, rule: "tools.exec.action" });
  assert.doesNotMatch(JSON.stringify(await stack.entries()), new RegExp(`private|${id}`));

  const blocked = await client.post("/exec/tool", { tool: { name: "kubectl" } });
  expectFields(await entryOf(stack, blocked), { kind: "denial", operation: "kubectl" });
});

test("a flood of denials is logged at a bounded rate, and the rest are counted", async () => {
  const [runaway, quiet] = [await createKey(stack, "runaway"), await createKey(stack, "quiet")];
  const replies = await atOnce(100, () => runaway.client.exec({ command: "true" }));
  for (const reply of replies) expectProblem(reply, 403, "denied");
  const logged = replies.filter(({ json }) => json.proofHash);
  // The burst may straddle a minute.
  assert.ok(logged.length >= 30 && logged.length <= 60, `${logged.length} were logged`);

  const last = await quiet.client.exec({ command: "true" });
  const entries = await Promise.all([...logged, last].map((reply) => entryOf(stack, reply)));
  const omitted = entries.reduce((sum, entry) => sum + entry.omittedBefore, 0);
  assert.equal(omitted, 100 - logged.length);
});

test("a denial stands when the ledger cannot record it", async () => {
  stack.taps.ledger.drop("before", "AppendEvent");
  const reply = await stack.internal.exec({ command: "true" });
  expectProblem(reply, 403, "denied");
  assert.equal(reply.json.proofHash, undefined);
});
