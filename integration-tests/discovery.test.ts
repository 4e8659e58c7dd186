// What a directory, a model or a monitor can find out unaided.

import assert from "node:assert/strict";
import { test } from "node:test";

import { extractDiscoveryInfoFromExtension, validateDiscoveryExtension } from "@x402/extensions/bazaar";

import { decodeHeader, expectFields, expectProblem, expectResult, randomJob, useStack } from "./harness/index.ts";
import { createKey, readFromCheckout } from "./harness/policies.ts";

const publicUrl = "https://tollbox.example/shop";
const stack = await useStack({
  config: { gateway: { public_url: publicUrl }, payment: { prices: { exec: "0.025" } } },
});
const { http, internal } = stack;

const read = async (path, client = http) => (await client.get(path)).json;
const documents = ["/openapi.json", "/llms.txt", "/catalog.json", "/.well-known/x402"];

test("each listed resource offers a bazaar listing whose example works", async () => {
  const { version, resources } = await read("/.well-known/x402");
  assert.equal(version, 1);
  for (const path of ["/exec", "/exec/tool", "/credits"]) assert.ok(resources.includes(publicUrl + path));

  for (const path of resources.map((url) => url.slice(publicUrl.length))) {
    const quote = await http.post(path);
    const { resource, extensions } = decodeHeader(quote.headers.get("payment-required"));
    assert.equal(resource.url, publicUrl + path);
    assert.deepEqual(validateDiscoveryExtension(extensions.bazaar), { valid: true });
    // nginx allows a reply's headers 4 KiB. The rest is room for two more of MPP's challenges.
    assert.ok([...quote.headers].join("\r\n").length < 3300, path);

    // Its image is heavy, so browser.test.ts runs its example.
    if (path === "/browser") continue;
    const { input, output } = extractDiscoveryInfoFromExtension(extensions.bazaar);
    const price = BigInt((await http.post(path, input.body)).json.amount * 1e6);
    const paying = http.with(await (await stack.wallet(600)).sign({ value: price }));
    const reply = await paying.post(path, input.body);
    expectResult(reply, { charged: true });
    assert.partialDeepStrictEqual(reply.json, output.example);
  }
});

test("the operator's price and URL are in every document", async () => {
  const openapi = await read("/openapi.json");
  assert.deepEqual(openapi.servers, [{ url: publicUrl }]);
  expectFields(openapi.paths["/exec"].post["x-payment-info"], {
    offers: [{ intent: "charge", method: "evm", amount: "25000", currency: stack.about.usdc }],
    price: { mode: "fixed", amount: "0.025", currency: "USD" },
  });
  const range = { mode: "dynamic", min: "0.01", max: "10000.00", currency: "USD" };
  assert.deepEqual(openapi.paths["/credits"].post["x-payment-info"].price, range);
  assert.match(openapi.info["x-guidance"], /POST \/exec/);
  const { operations, payment } = await read("/catalog.json");
  assert.deepEqual(operations[0].prices, [{ class: "exec", amount: "0.025", varies: false }]);
  assert.deepEqual(payment.ways.map(({ name }) => name), ["x402", "mpp", "credit", "erc7710"]);
  assert.match((await http.get("/llms.txt")).text, /### exec\n\n.* Price: \$0\.025\.\n/);
});

test("the calls in /llms.txt work as they are written, in order, paid for by a stock client", async () => {
  const { text } = await http.get("/llms.txt");
  assert.doesNotMatch(text, /\$[A-Z]{3}/);
  const calls = [...text.matchAll(/^POST (\S+)\n(.*)$/gm)].map(([, url, body]) => [url.slice(publicUrl.length), body]);
  assert.equal(calls.length, (await read("/catalog.json")).operations.length);
  let client = await (await stack.wallet(600)).stockClient(http);
  let sessionId;
  for (const [path, body] of calls) {
    // Its image is too large to build for this test.
    if (path === "/browser") continue;
    const reply = await client.post(path.replace("{id}", sessionId), body);
    expectResult(reply, { charged: true, warnings: undefined });
    if (path !== "/sessions") continue;
    ({ sessionId } = reply.json);
    client = client.with({ "X-Session-Token": reply.json.sessionToken });
  }
});

test("docs/api.md names every route", async () => {
  const page = readFromCheckout("docs/api.md");
  for (const [path, methods] of Object.entries((await read("/openapi.json")).paths)) {
    for (const route of Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`)) {
      assert.ok(page.includes(`\`${route}\``), route);
    }
  }
});

test("what a key's policy hides is in none of its documents", async () => {
  const policy = { version: "1", default: "allow", hide: ["regex_match", "tool_compute_sandbox"] };
  const { client } = await createKey(stack, "narrow", "--policy", stack.file("narrow.json", policy));
  for (const path of documents) {
    assert.match((await http.get(path)).text, /tool_compute_sandbox/);
    const { status, text } = await client.get(path);
    assert.equal(status, 200);
    assert.doesNotMatch(text, /tool_compute_sandbox|regex_match/, path);
  }
});

test("/stats counts each job once, through a restart of the ledger", async () => {
  const before = await read("/stats");
  const [repeating, request] = [internal.with({ "Idempotency-Key": "counted-once" }), { command: "sleep 0.2" }];
  expectResult(await repeating.exec(request));
  expectResult(await repeating.exec(request), { replayed: true });
  await stack.kill("ledger");
  await stack.ready();

  const after = await read("/stats");
  const jobs = (await stack.entries()).filter(({ kind }) => kind === "job");
  expectFields(after, { executions: before.executions + 1, logKey: stack.about.logKey });
  assert.equal(after.executions, jobs.length);
  assert.ok(after.avgLatencyMs >= 200 / after.executions);
});

test("/health.json counts our faults against a runtime, and not its callers'", async () => {
  const runtime = async () => (await read("/health.json")).runtimes.exec;
  const { recentCalls } = await runtime();
  expectResult(await internal.exec({ command: "exit 3" }), { success: false });
  expectProblem(await http.exec(randomJob()), 402, "payment_required");
  const { lastSuccessAt, ...healthy } = await runtime();
  assert.deepEqual(healthy, { status: "ok", problem: null, successRate: 1, recentCalls: recentCalls + 1 });
  assert.ok(Date.parse(lastSuccessAt) <= Date.now());

  stack.taps.executor.drop("before", "*");
  expectProblem(await internal.exec(randomJob()), 503, "unavailable");
  const successRate = Math.round((1000 * (recentCalls + 1)) / (recentCalls + 2)) / 1000;
  expectFields(await runtime(), { status: "down", problem: /executor/, lastSuccessAt, successRate });
});
