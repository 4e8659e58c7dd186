// The MCP server, as the official clients of both eras see it.

import assert from "node:assert/strict";
import { test } from "node:test";

import { expectProblem, expectResult, useStack } from "./harness/index.ts";
import {
  anotherGateway,
  connect2025,
  connect2026,
  expectAnswer,
  expectRefusal,
  inTurns,
  remarksOf,
} from "./harness/mcp.ts";
import { createKey, entryOf, reloading, withTimeLeft } from "./harness/policies.ts";

const stack = await useStack({
  policy: { version: "1", default: "allow" },
  config: {
    gateway: { mcp: { allowed_origins: ["https://app.example"] } },
    payment: { prices: { exec: "0.02" } },
  },
});
const key = stack.about.internalApiKey;
const client = await connect2025(stack, { key });
const call = (name, args, _meta) => client.callTool({ name, arguments: args, _meta });
const usePolicy = (rest) =>
  reloading(stack, () => stack.file("policy.json", { version: "1", default: "allow", ...rest }));
const namesFor = async (client) => (await client.listTools()).tools.map(({ name }) => name);
const rpc = (method, params) => ({ jsonrpc: "2.0", id: 1, method, params });

for (const [revision, connect, path] of [
  ["2025-11-25", connect2025, "/mcp/jsonrpc"],
  ["2026-07-28", connect2026, "/mcp"],
]) {
  test(`the client of ${revision} calls each job's example, and gets receipts`, async () => {
    let spoken;
    const fetch = (url, init) => {
      spoken = new Headers(init.headers).get("mcp-protocol-version");
      return stack.secrets.fetch(url, init);
    };
    const client = await connect(stack, { key, path, fetch });
    const { tools } = await client.listTools();
    const overRest = (await stack.internal.get("/exec/tools")).json.tools;

    for (const name of [...overRest.map(({ name }) => name), "exec", "tool_compute_sandbox"]) {
      const { description } = tools.find((tool) => tool.name === name);
      const [, example] = /\nPrice: free\.\nLimits: \d+ s.*\nExample: (.*)$/.exec(description);
      const request = JSON.parse(example);
      const json = expectAnswer(await client.callTool({ name, arguments: request }));
      // That example's answer has an integer which JavaScript rounds.
      if (name !== "json_parse") await stack.verify(request, { json }, name);
    }
    assert.equal(spoken, revision);
  });
}

test("the handshake takes an older revision, and offers its newest for any other", async () => {
  for (const [asked, given] of [
    ["2025-06-18", "2025-06-18"],
    ["2025-03-26", "2025-03-26"],
    ["2024-01-01", "2025-11-25"],
  ]) {
    const reply = await stack.http.post("/mcp", rpc("initialize", { protocolVersion: asked }));
    assert.equal(reply.json.result.protocolVersion, given);
    assert.equal(reply.headers.get("mcp-session-id"), null);
  }
  const notified = await stack.http.post("/mcp", { jsonrpc: "2.0", method: "notifications/x" });
  assert.deepEqual([notified.status, notified.text], [202, ""]);
  for (const method of ["GET", "DELETE"]) {
    expectProblem(await stack.http.send("/mcp", { method }), 405, "method_not_allowed");
  }
});

test("descriptions give the prices that the operator set", async () => {
  const { tools } = await (await connect2025(stack)).listTools();
  const about = (name) => tools.find((tool) => tool.name === name).description;
  assert.match(about("exec"), /Price: \$0\.02\.\nLimits: 30 s, or up to 60 s .*; 512 MiB/);
  assert.match(about("http_get"), /Price: \$0\.01, or \$0\.05 with dryRun false\./);
  assert.match(about("sandbox_run"), /Price: \$0\.06, or \$0\.01 in the class sandbox\.short/);
});

test("mistakes are told to the model, and run nothing", async () => {
  expectRefusal(await call("exec", {}), "invalid_request", /command is required/);
  const spelledOut = { input: "a", dryRun: "no" };
  expectRefusal(await call("hash_generate", spelledOut), "invalid_request", /dryRun must be/);
  expectRefusal(await call("exec", { command: "x".repeat(3 << 20) }), "too_large");
  expectRefusal(await call("shell_exec", {}), "denied", /blocked/);
  await assert.rejects(call("hash_generat", {}), { code: -32602, message: /hash_generate\?/ });
  assert.equal(stack.runs, 0);

  expectAnswer(await call("exec", { command: "exit 3" }), { exitCode: 3, proofHash: /^0x/ }, true);
  assert.match(remarksOf(await call("http_get", { url: "https://example.com" })), /dryRun set to/);
});

test("a wrong key is 401, and a page must be approved", async () => {
  const ping = (headers) => stack.http.with(headers).post("/mcp", rpc("ping"));
  expectProblem(await ping({ "X-API-Key": "tb_wrong" }), 401, /key/);
  for (const Origin of ["https://evil.example", "null"]) {
    expectProblem(await ping({ Origin }), 403, "origin_not_allowed");
  }
  for (const Origin of ["https://app.example", "http://localhost:6274"]) {
    assert.deepEqual((await ping({ Origin })).json.result, {});
  }
});

test("an outage is a result that says when to try again", async () => {
  stack.taps.iam.drop("before", "Authenticate");
  const refusal = expectRefusal(await call("exec", { command: "true" }), "unavailable");
  assert.ok(refusal.retryAfterSeconds >= 1);
  await assert.rejects(client.listTools(), { code: 503 });
});

test("long output shows its start and its end, and a replay can give it whole", async () => {
  const request = { command: "seq 100000" };
  const meta = { "tollbox/idempotency-key": "a-long-output-0001" };
  const { stdout, cut } = expectAnswer(await call("exec", request, meta));
  assert.match(stdout, /^1\n2\n[^]+\n\[\.\.\. 572511 of 588895 bytes cut \.\.\.\]\n[^]+\n100000\n$/);
  assert.ok(stdout.length < 16_500);
  assert.deepEqual(cut, [{ path: "stdout", bytes: 588_895 }]);

  const whole = await call("exec", request, { ...meta, "tollbox/whole": true });
  await stack.verify(request, { json: expectAnswer(whole, { replayed: true }) });
  assert.equal(stack.runs, 1);
});

test("a picture comes back as image content, and a text file as text", async () => {
  const picture = Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), Buffer.alloc(40_000, 7)]);
  const result = await call("exec", {
    command: "cp in plot.png; echo sales rose > note.txt",
    files: [{ path: "in", contentBase64: picture.toString("base64") }],
    artifactPaths: ["plot.png", "note.txt"],
  });
  const image = { type: "image", mimeType: "image/png", data: picture.toString("base64") };
  assert.deepEqual(result.content[1], image);
  assert.match(remarksOf(result), /note\.txt:\nsales rose/);
  assert.ok(result.content[0].text.length < 2000);
});

test("a policy gives the same answer through MCP as through REST", async () => {
  const conditions = [{ path: "args.command", op: "contains", value: "curl" }];
  await usePolicy({
    hide: ["sandbox.run"],
    tools: {
      exec: { deny_if: [{ conditions, on_deny: "No downloads." }], rate_limit: "2/minute" },
      hash_generate: { require: [{ path: "dryRun", op: "eq", value: true }] },
    },
  });
  const agent = await createKey(stack, "agent");
  const viaMcp = await connect2026(stack, { key: agent.key });
  const tool = (name, args) => viaMcp.callTool({ name, arguments: args });
  const expectSame = async (reply, result) => {
    const json = expectRefusal(result, reply.json.code);
    assert.equal(json.status, reply.status);
    assert.equal(json.detail.replace(/\d+/g, ""), reply.json.detail.replace(/\d+/g, ""));
    const [one, other] = [await entryOf(stack, reply), await entryOf(stack, { json })];
    assert.deepEqual([one.operation, one.decision], [other.operation, other.decision]);
  };

  const download = { command: "curl example.com" };
  await expectSame(await agent.client.exec(download), await tool("exec", download));
  await expectSame(
    await agent.client.post("/exec/tool", {
      tool: { name: "hash_generate", args: { input: "a" } },
      dryRun: false,
    }),
    await tool("hash_generate", { input: "a", dryRun: false }),
  );
  const code = { runtime: "node", code: "1" };
  expectRefusal(await tool("sandbox_run", code), "denied");
  assert.ok(!(await namesFor(viaMcp)).includes("sandbox_run"));

  // Both doors draw on one count.
  await withTimeLeft(60, 15);
  const harmless = { command: "true" };
  expectResult(await agent.client.exec(harmless));
  expectAnswer(await tool("exec", harmless));
  await expectSame(await agent.client.exec(harmless), await tool("exec", harmless));
  await usePolicy({});
});

test("two gateways take turns with one client", async () => {
  const fetch = inTurns([stack.about.gatewayUrl, await anotherGateway(stack)]);
  for (const connect of [connect2025, connect2026]) {
    const client = await connect(stack, { key, fetch });
    for (const word of ["one", "two"]) {
      const result = await client.callTool({ name: "exec", arguments: { command: `echo ${word}` } });
      expectAnswer(result, { stdout: `${word}\n` });
    }
  }
});
