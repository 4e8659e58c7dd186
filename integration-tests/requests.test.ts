// Keys, errors, the forms that input takes, the tools' routes, and health.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";

import {
  expectCharges,
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectResult,
  randomJob,
  useStack,
} from "./harness/index.ts";

const stack = await useStack({ keys: { customer: { billing: "per_call" } } });
const { about, http, internal } = stack;

const echo = `{"command": "echo hi"}`;
const hashCall = { agentId: "tester", tool: { name: "hash_generate", args: { input: "héllo" } } };
const digest = createHash("sha256").update("héllo").digest("hex");
const maxBytes = 2 * 2 ** 20;

test("an internal key pays nothing, in either header, and leaves a payment unspent", async () => {
  const wallet = await stack.wallet();
  const key = about.internalApiKey;
  for (const headers of [{ "X-API-Key": key }, { Authorization: `Bearer ${key}` }]) {
    const client = http.with(headers).with(await wallet.sign());
    expectResult(await client.exec(echo), { paymentProtocol: "internal", charged: false });
  }
  await expectCharges(wallet);
});

test("a wrong key is 401, even beside a sound payment", async () => {
  const wallet = await stack.wallet();
  const key = about.internalApiKey.slice(0, -1);
  for (const headers of [{ "X-API-Key": key }, { Authorization: `Bearer ${key}` }]) {
    const client = http.with(headers).with(await wallet.sign());
    expectProblem(await client.exec(echo), 401, "invalid_api_key");
  }
  await expectNothingHappened(stack, wallet);
});

test("a per-call key still has to pay", async () => {
  const wallet = await stack.wallet();
  const customer = http.with({ Authorization: `Bearer ${stack.keys.customer}` });
  expectProblem(await customer.exec(echo), 402, "payment_required");
  expectResult(await (await wallet.stockClient(customer)).exec(echo), { charged: true });
  await expectCharges(wallet, 1);
});

test("an unknown route is 404, and a wrong method 405", async () => {
  expectProblem(await http.get("/exce"), 404, "not_found", /POST \/exec/);
  const reply = await http.get("/exec");
  expectProblem(reply, 405, "method_not_allowed");
  assert.equal(reply.headers.get("allow"), "POST");
});

test("a 400 names the field, before money is asked for", async () => {
  for (const [body, field] of [
    [{ cwd: "/tmp" }, /command/],
    [{ command: ["ls"] }, /command/],
    [{ command: "true", timeout_ms: 999 }, /timeout_ms.*1000/],
    [{ command: "true", timeout_ms: 60_001 }, /timeout_ms.*60000/],
    [{ command: "true", env: { A: {} } }, /env/],
    [{ command: "true", agentId: {} }, /agentId/],
    [`{"command": "true", "command": "false"}`, /command/],
  ]) {
    expectProblem(await http.exec(body), 400, "invalid_request", field);
  }
});

test("JSON is read whatever the Content-Type says, and after a byte-order mark", async () => {
  for (const type of ["text/plain", "application/x-www-form-urlencoded", ""]) {
    expectResult(await internal.with({ "Content-Type": type }).exec(echo), { stdout: "hi\n" });
  }
  const reply = await internal.exec(`\ufeff${echo}\r\n`);
  expectResult(reply, { stdout: "hi\n" });
  await stack.verify(JSON.parse(echo), reply);
});

test("a body may come in chunks, after 100 Continue", async () => {
  const headers = { "X-API-Key": about.internalApiKey, Expect: "100-continue" };
  const request = httpRequest(`${about.gatewayUrl}/exec`, { method: "POST", headers });
  await once(request, "continue");
  for (const piece of echo.match(/.{1,5}/g)) request.write(piece);
  const [response] = await once(request.end(), "response");
  assert.ok(request.chunkedEncoding);
  expectFields(await json(response), { stdout: "hi\n" });
});

test("null means absent, and unknown fields are ignored", async () => {
  const request = { command: "pwd", cwd: null, env: null, timeout_ms: null, colour: "blue" };
  expectResult(await internal.exec(request), { stdout: "/workspace\n" });
});

test("integers are never rounded", async () => {
  const client = internal.with({ "Idempotency-Key": crypto.randomUUID() });
  const request = (number) => `{"command": "echo $N", "env": {"N": ${number}}}`;
  expectResult(await client.exec(request("9007199254740993")), { stdout: "9007199254740993\n" });
  expectProblem(await client.exec(request("9007199254740992")), 409, "conflict");
});

test("a body may be 64 levels deep, and no more", async () => {
  const nested = (levels) =>
    `{"command": "true", "more": ${"[".repeat(levels - 1)}${"]".repeat(levels - 1)}}`;
  expectResult(await internal.exec(nested(64)));
  for (const levels of [65, 500_000]) {
    expectProblem(await internal.exec(nested(levels)), 400, "invalid_request", /64/);
  }
});

test("a body may be 2 MiB, and no more, whether or not its length is announced", async () => {
  expectResult(await internal.exec(echo.padEnd(maxBytes)), { stdout: "hi\n" });
  const tooLong = echo.padEnd(maxBytes + 1);
  expectProblem(await internal.exec(tooLong), 413, "too_large", new RegExp(`${maxBytes}`));
  const streamed = { method: "POST", body: new Blob([tooLong]).stream(), duplex: "half" };
  expectProblem(await internal.send("/exec", streamed), 413, "too_large");
});

test("headers may be 32 KiB, and no more", async () => {
  const padded = (kibibytes) => internal.with({ "X-Padding": "x".repeat(kibibytes * 1024) });
  expectResult(await padded(31).exec(echo));
  expectProblem(await padded(33).exec(echo), 431, "too_large");
});

test("GET /exec/tools lists the tools and the blocked names, for free", async () => {
  const { tools, blocked } = (await http.get("/exec/tools")).json;
  const hash = tools.find(({ name }) => name === "hash_generate");
  assert.ok(hash.description && hash.inputSchema.required.includes("input"));
  const always = "bash deploy docker_exec file_write kubectl python_exec shell_exec sql_write";
  assert.deepEqual(blocked.toSorted(), always.split(" "));
});

test("a tool costs a cent as a dry run, and five for real", async () => {
  const wallet = await stack.wallet();
  const client = await wallet.stockClient(http);
  for (const dryRun of [undefined, true, false]) {
    const request = { ...hashCall, dryRun };
    const reply = await client.post("/exec/tool", request);
    expectResult(reply, { tool: "hash_generate", status: "completed", iamApproved: true });
    expectResult(reply, { dryRun: dryRun ?? true, result: { output: digest, exitCode: 0 } });
    await stack.verify(request, reply, "hash_generate");
  }
  await expectCharges(wallet, 1, 1, 5);
});

test("/exec/simulate is free, and always a dry run", async () => {
  const request = { ...hashCall, dryRun: false };
  const reply = await http.post("/exec/simulate", request);
  expectResult(reply, { dryRun: true, result: { output: digest, exitCode: 0 } });
  expectResult(reply, { paymentProtocol: "none", charged: false });
  await stack.verify(request, reply, "hash_generate");
});

test("a blocked name is 403 and an unknown one 400, and neither costs anything", async () => {
  const wallet = await stack.wallet();
  const paying = http.with(await wallet.sign());
  for (const path of ["/exec/tool", "/exec/simulate"]) {
    const call = (name) => paying.post(path, { tool: { name, args: randomJob() } });
    for (const name of (await http.get("/exec/tools")).json.blocked) {
      const reply = await call(name);
      expectProblem(reply, 403, "denied", name.includes("exec") ? /POST \/exec/ : /blocked/);
      assert.equal(reply.json.iamApproved, false);
    }
    expectProblem(await call("hash_generat"), 400, "invalid_request", /hash_generate/);
    expectProblem(await call("exec"), 400, "invalid_request");
    expectProblem(await call("hash_generate"), 400, "invalid_request", /tool\.args\.input/);
  }
  await expectNothingHappened(stack, wallet);
});

for (const service of ["payment", "iam", "executor", "ledger"]) {
  test(`while ${service} cannot answer, health says so and nothing is sold`, async () => {
    const wallet = await stack.wallet();
    assert.equal((await http.get("/health.json")).json.status, "ok");
    stack.taps[service].drop("before", "*");

    assert.equal((await http.get("/healthz")).status, 200);
    expectProblem(await http.get("/readyz"), 503, "unavailable", new RegExp(service));
    const report = (await http.get("/health.json")).json;
    assert.deepEqual([report.status, report.services[service]], ["degraded", "down"]);
    expectProblem(await http.with(await wallet.sign()).exec(echo), 503, "unavailable");
    assert.equal(stack.taps.payment.count("Capture"), 0);
    assert.equal(stack.runs, service === "ledger" ? 1 : 0);
  });
}
