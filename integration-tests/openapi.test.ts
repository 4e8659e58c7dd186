// /openapi.json passes a standard linter, has every route, and describes what they really answer.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { test } from "node:test";

import { wrapFetchWithSIWx } from "@x402/extensions/sign-in-with-x";
import { validate as validateForMpp } from "mppx/discovery";

import { expectProblem, expectResult, psql, randomJob, retrying, run, Stack, useStack, waitFor } from "./harness/index.ts";
import { byEvm, mppx } from "./harness/mpp.ts";
import { Contract } from "./harness/openapi.ts";
import { SmartAccount } from "./harness/smart-account.ts";

const tools = {
  json_parse: { action: "require_approval" },
  regex_match: { rate_limit: "1/day" },
  mock_api_call: { action: "deny" },
};
const stack = await useStack({ policy: { version: "1", default: "allow", tools } });
const document = (await stack.http.get("/openapi.json")).json;
const contract = new Contract(document);
const [http, internal] = [contract.watch(stack.http), contract.watch(stack.internal)];

const examplesOf = (path) => document.paths[path].post.requestBody.content["application/json"].examples;
const toolCall = (name) => examplesOf("/exec/tool")[name].value;
const withKey = (key) => http.with({ "X-API-Key": key });

async function expectStatus(status, pending) {
  const reply = await pending;
  assert.equal(reply.status, status, reply.text);
  return reply;
}

async function lint(openapi) {
  Object.assign(process.env, { REDOCLY_TELEMETRY: "off", REDOCLY_SUPPRESS_UPDATE_NOTICE: "true" });
  const config = stack.file("redocly.yaml", { extends: ["recommended-strict"], rules: {
    // It warns of any server on localhost, which this one is.
    "no-server-example.com": "off",
  } });
  const redocly = join(import.meta.dirname, "node_modules/.bin/redocly");
  return run(redocly, ["lint", "--format=stylish", "--config", config, stack.file("openapi.json", openapi)]);
}

test("Redocly's strict rules and mppx find no fault, and would find a wrong example", async () => {
  const { exitCode, stdout, stderr } = await lint(document);
  assert.equal(exitCode, 0, stdout + stderr);
  assert.deepEqual(validateForMpp(document), []);

  const broken = structuredClone(document);
  broken.components.responses.Error404.content["application/problem+json"].example.status = "gone";
  assert.match((await lint(broken)).stdout, /no-invalid-media-type-examples/);
});

test("the document has the router's routes, and no others", async () => {
  const { detail } = (await stack.http.get("/no-such-route")).json;
  const served = /The routes are (.*)\.$/.exec(detail)[1].split(", ");
  assert.deepEqual(contract.routes.toSorted(), served.toSorted(), "see gateway/discovery/openapi");
});

test("a reply that strays from the document is caught", async () => {
  const { json, headers } = await stack.http.get("/stats");
  const request = new Request(`${stack.about.gatewayUrl}/stats`);
  const check = (body, status = 200) =>
    new Contract(document).check(request, "", Response.json(body, { status, headers }));
  await check(json);
  await assert.rejects(check({ ...json, executions: "1" }), /must be integer/);
  await assert.rejects(check({ ...json, extra: 1 }), /unevaluated/);
  await assert.rejects(check(json, 418), /not described/);
});

test("each example of code is quoted at a listed price, paid for, and replayed", async () => {
  const wallet = await stack.wallet(1000);
  for (const path of ["/exec", "/tools/tool_compute_sandbox/run", "/v1/sandbox/execute", "/credits"]) {
    const [{ value }] = Object.values(examplesOf(path));
    const { accepts } = (await expectStatus(402, http.post(path, value))).json;
    const listed = document.paths[path].post["x-payment-info"].offers.map(({ amount }) => amount);
    assert.ok(path === "/credits" || listed.includes(accepts[0].amount ?? accepts[0].maxAmountRequired));

    const paying = mppx(http.with({ "Idempotency-Key": randomUUID() }), byEvm(wallet.account));
    expectResult(await paying.post(path, value), { charged: true });
    expectResult(await paying.post(path, value), { replayed: true });
  }
});

test("code that fails, meets a limit or leaves files", async () => {
  const files = { command: "echo hi > a", artifactPaths: ["a", "b"] };
  expectResult(await internal.exec(files), { success: true });
  expectResult(await internal.exec({ command: "yes" }), { limitExceeded: "output" });
  expectResult(await internal.post("/v1/sandbox/execute", { ...files, command: ["touch", "a"] }));
  for (const python_code of ["import os", "1 +", "1 / 0"]) {
    expectResult(await internal.post("/tools/tool_compute_sandbox/run", { python_code }), { success: false });
  }
});

test("each tool's example, and a policy's refusals", async () => {
  const paying = await (await stack.wallet()).stockClient(http);
  for (const name of Object.keys(examplesOf("/exec/tool")).filter((name) => !(name in tools))) {
    expectResult(await paying.post("/exec/tool", toolCall(name)), { status: "completed" });
  }
  const failing = { tool: { name: "math_compute", args: { expression: "1 +" } } };
  expectResult(await http.post("/exec/simulate", failing), { status: "failed" });

  const simulate = (name) => internal.post("/exec/simulate", toolCall(name));
  expectProblem(await simulate("mock_api_call"), 403, "denied");
  expectProblem(await http.post("/exec/tool", { tool: { name: "bash" } }), 403, "denied");
  const { approvalId } = (await expectStatus(403, simulate("json_parse"))).json;
  await expectStatus(200, http.get(`/approvals/${approvalId}`));
  // The day may end between two calls, but not twice.
  const replies = [await simulate("regex_match"), await simulate("regex_match"), await simulate("regex_match")];
  assert.ok(replies.some(({ status }) => status === 429));
});

test("a wallet signs in", async () => {
  const wallet = await stack.wallet();
  const buying = await wallet.stockClient(http.with({ "Idempotency-Key": randomUUID() }));
  const credit = withKey((await buying.post("/credits", { amount: 0.06 })).json.apiKey);
  const at = `/sessions/${(await expectStatus(200, credit.post("/sessions", {}))).json.sessionId}`;
  await expectStatus(200, credit.post(`${at}/snapshots`, {}));
  await expectStatus(401, http.with({ "SIGN-IN-WITH-X": "e30=" }).post("/sign-in"));
  const { json } = await expectStatus(200, http.through((inner) => wrapFetchWithSIWx(inner, wallet.account)).post("/sign-in"));
  await expectStatus(200, withKey(json.accounts[0].apiKey).send(at, { method: "DELETE" }));
});

test("credit and allowances", async () => {
  const buying = await (await stack.wallet()).stockClient(http.with({ "Idempotency-Key": randomUUID() }));
  const credit = withKey((await buying.post("/credits", { amount: 0.01 })).json.apiKey);
  expectResult(await credit.exec(randomJob()));
  await expectStatus(402, credit.exec(randomJob()));
  await expectStatus(200, credit.get("/account"));
  await expectStatus(404, internal.get("/account"));

  await expectStatus(200, http.get("/allowances"));
  const [wallet, other] = [await SmartAccount.deploy(stack, 9), await SmartAccount.deploy(stack, 9)];
  const delegation = await wallet.delegate(1);
  await expectStatus(400, http.post("/allowances", await other.application(delegation)));
  const opened = await expectStatus(200, http.post("/allowances", await wallet.application(delegation)));
  const allowance = withKey(opened.json.apiKey);
  expectResult(await allowance.exec(randomJob()));
  expectProblem(await allowance.exec(randomJob()), 429, "allowance_exhausted");
  await expectStatus(200, allowance.get("/account"));
});

/** Starts a session with the key. `call` expects a 200 from a route below it, and gives the body. */
async function startSession(request = examplesOf("/sessions").sandbox_start.value) {
  const { sessionId, sessionToken } = (await expectStatus(200, internal.post("/sessions", request))).json;
  const [at, token] = [`/sessions/${sessionId}`, { "X-Session-Token": sessionToken }];
  const call = async (method, path, body) => {
    const text = typeof body === "object" ? JSON.stringify(body) : body;
    return (await expectStatus(200, internal.send(at + path, { method, body: text }))).json;
  };
  return { at, token, call };
}

const streaming = internal.with({ Accept: "text/event-stream" });

test("a session, from its start to its end", async () => {
  const { at, token, call } = await startSession({ env: { A: "b" }, metadata: { task: "c" }, onExpiry: "pause" });
  await expectStatus(200, internal.get("/sessions"));
  await expectStatus(402, http.with(token).post(`${at}/exec`, { command: "true" }));
  await call("POST", "/extend", { ttlSeconds: 60 });
  await call("POST", "/exec", { command: "touch a", artifactPaths: ["a"] });
  for (const path of ["/exec", `${at}/exec`]) await expectStatus(200, streaming.post(path, { command: "ls" }));
  const { commandId } = await call("POST", "/exec", { command: "sleep 60", background: true });
  await call("GET", `/commands/${commandId}`);
  await call("DELETE", `/commands/${commandId}`);
  await call("GET", `/commands/${commandId}?waitMs=30000`);
  await call("PUT", "/files/data/rows.csv?mode=600", "a,b");
  for (const path of ["", "/files", "/files/data", "/files/data/rows.csv"]) await call("GET", path);
  await call("DELETE", "/files/data");
  await expectStatus(404, internal.get(`${at}/files/data`));
  await expectStatus(400, internal.get(`${at}/files/a?offset=x`));
  expectProblem(await http.get(at), 401, "session_token_required");
  await call("DELETE", "");
  expectProblem(await internal.post(`${at}/exec`, { command: "true" }), 410, "session_stopped");
});

test("a terminal, cells and a port", async () => {
  const { at, call } = await startSession();
  const ignoring = "trap '' INT; echo ready; cat";
  const command = `/commands/${(await call("POST", "/exec", { command: ignoring, pty: { cols: 80, rows: 24 } })).commandId}`;
  await waitFor("its trap", async () => (await call("GET", command)).stdout.includes("ready"));
  for (const route of ["resize", "signal", "input"]) {
    const { content } = document.paths[`/sessions/{id}/commands/{commandId}/${route}`].post.requestBody;
    await call("POST", `${command}/${route}`, content["application/json"].example);
  }
  await call("POST", `${command}/input`, { close: true });
  await expectStatus(200, streaming.get(at + command));
  assert.ok((await call("GET", `${command}?waitMs=30000`)).inputDigest);

  const shown = "{'text/html': 'a', 'text/markdown': 'b', 'image/svg+xml': 'c', 'image/png': 'AA==', 'application/json': [1]}";
  const cell = await call("POST", "/code", { code: `display(${shown}, raw=True); 1 / 0`, timeout_ms: 60_000 });
  assert.partialDeepStrictEqual(cell, { results: [{ html: "a", png: "AA==" }], error: { name: "ZeroDivisionError" } });
  await call("POST", "/code", { code: "throw new Error('no')", language: "javascript" });
  await expectStatus(200, streaming.post(`${at}/code`, examplesOf("/sessions/{id}/code").sandbox_code.value));
  await call("GET", "/commands");

  const { port } = await call("POST", "/ports", examplesOf("/sessions/{id}/ports").sandbox_port.value);
  await call("DELETE", `/ports/${port}`);
  await call("DELETE", "");
});

test("a pause, a snapshot and a fork", async () => {
  const { at, token, call } = await startSession({ ttlSeconds: 900 });
  const { snapshotId } = await call("POST", "/snapshots", {});
  await call("POST", "/pause");
  expectProblem(await internal.get(`${at}/files`), 409, "session_paused");
  await call("POST", "/resume");
  await (await startSession({ snapshot: snapshotId })).call("DELETE", "");

  const snapshot = `/snapshots/${snapshotId}`;
  for (const path of ["/snapshots", snapshot, `${snapshot}/archive`]) {
    for (const client of [internal, http.with(token)]) await expectStatus(200, client.get(path));
  }
  await expectStatus(200, internal.send(snapshot, { method: "DELETE" }));
  await expectStatus(404, internal.get(snapshot));
  await expectStatus(404, internal.post("/sessions", { snapshot: snapshotId }));
  await call("DELETE", "");
});

test("sessions after a crash: one that lost its process, and one that lost nothing", async () => {
  const [busy, idle] = [await startSession(), await startSession()];
  await busy.call("POST", "/exec", { command: "sleep 600", background: true });
  await stack.kill("executor");
  await stack.ready();
  for (const { call } of [busy, idle]) await waitFor("the loss", async () => (await call("GET", "")).state === "paused");

  expectProblem(await internal.get(`${busy.at}/files`), 409, "session_rolled_back");
  await busy.call("POST", "/resume");
  await retrying(() => internal.get(`${idle.at}/files`));
  for (const path of ["", "/files", "/commands"]) await idle.call("GET", path);
  assert.ok((await idle.call("POST", "/exec", { command: "true" })).resumed);
  for (const { call } of [busy, idle]) await call("DELETE", "");
});

test("a port, on a server that has no domain for them", async (t) => {
  const inHouse = await Stack.start({ config: { payments: "off" }, plain: true });
  t.after(() => inHouse.close());
  const client = contract.watch(inHouse.internal);
  const { sessionId } = (await client.post("/sessions", {})).json;
  expectProblem(await client.post(`/sessions/${sessionId}/ports`, { port: 8000 }), 501, "no_port_domain");
});

test("MCP's results, offers, notifications and faults", async () => {
  const call = { jsonrpc: "2.0", id: 2, method: "tools/call", params: { name: "exec", arguments: randomJob() } };
  for (const path of ["/mcp", "/mcp/jsonrpc"]) {
    for (const message of [...document.components.schemas.McpMessage.examples, call]) {
      for (const client of [http, internal]) assert.ok((await client.post(path, message)).json.result);
    }
  }
  const send = (client, message) => client.post("/mcp", { jsonrpc: "2.0", ...message });
  await expectStatus(202, send(http, { method: "notifications/initialized" }));
  assert.ok((await send(http, { id: 1, method: "no/such" })).json.error);
  const ping = { id: 1, method: "ping" };
  await expectStatus(400, send(http.with({ "MCP-Protocol-Version": "1999-01-01" }), ping));
  expectProblem(await send(http.with({ Origin: "https://other.example" }), ping), 403, "origin_not_allowed");
});

test("what is free to read", async () => {
  const { proofHash } = (await internal.exec(randomJob())).json;
  const filled = [`/proofs/${proofHash}`, "/log/tile/0/000.p/1", "/log/consistency?from=1&to=2"];
  filled.push("/assets/main.js", "/assets/page.css", "/assets/icon.svg");
  const plain = contract.routes.flatMap((route) => /^GET ([^{]+)$/.exec(route)?.[1] ?? []);
  for (const path of filled) await expectStatus(200, http.get(path));
  for (const path of plain) await http.get(path);

  const absent = [`/proofs/0x${"0".repeat(64)}`, "/log/tile/9/999", "/log/consistency?from=1&to=99999"];
  for (const path of [...absent, "/approvals/apr_0", "/assets/x.js"]) await expectStatus(404, http.get(path));
  await expectStatus(400, http.get("/proofs/0x12"));
});

test("a conflict, a refused payment, and a result that has expired", async () => {
  const [repeating, request] = [internal.with({ "Idempotency-Key": randomUUID() }), randomJob()];
  const { jobId } = (await repeating.exec(request)).json;
  await expectStatus(409, repeating.exec(randomJob()));
  const expire = `DELETE FROM ledger.results WHERE job_id = '${jobId}'`;
  await psql(stack.about.databaseUrl, expire);
  await expectStatus(410, repeating.exec(request));

  const broke = await stack.wallet(0);
  expectProblem(await http.with(await broke.sign()).exec(request), 402, "payment_refused");
  await expectStatus(400, http.with({ "X-PAYMENT": "?" }).exec(request));
  await expectStatus(431, http.with({ "X-Padding": "x".repeat(33 << 10) }).get("/stats"));
});

test("every route, given a wrong key, a wrong body, or an outage", async () => {
  const callAll = async (client, body) => {
    for (const [method, path] of contract.routes.map((route) => route.split(" "))) {
      const sendsBody = method === "POST" || method === "PUT";
      if (body && !sendsBody) continue;
      await client.send(path.replaceAll(/\{\w+\}/g, "x"), { method, body: sendsBody ? body : undefined });
    }
  };
  await callAll(withKey("tb_wrong"));
  await callAll(http, "{");
  await callAll(http, " ".repeat(3 << 20));
  await callAll(internal.with({ "X-Session-Token": "wrong" }));
  stack.taps.iam.drop("before", "*");
  await callAll(internal);
});

test("those replies covered each route's success, and each error", () => {
  const unseen = contract.routes.filter((route) => !contract.seen.has(`${route} 200`));
  // Its image is heavy, so browser.test.ts holds it to the document.
  assert.deepEqual(unseen, ["POST /browser"]);
  const statuses = new Set([...contract.seen].map((each) => each.slice(-3)));
  const errors = Object.keys(document.components.responses).flatMap((name) => /\d+/.exec(name) ?? []);
  assert.deepEqual(errors.filter((status) => !statuses.has(status)), []);
});
