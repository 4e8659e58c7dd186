// Input as people, their HTTP clients and models really send it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { json, text } from "node:stream/consumers";
import { after, test } from "node:test";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";

import { Ajv2020 } from "ajv/dist/2020.js";
import { Client as OldClient } from "mcp-sdk-1.12/client/index.js";
import { StdioClientTransport } from "mcp-sdk-1.12/client/stdio.js";
import { StreamableHTTPClientTransport } from "mcp-sdk-1.12/client/streamableHttp.js";

import { expectFields, expectProblem, expectReplay, expectResult, run, runJobByGrpc, tollbox, useStack } from "./harness/index.ts";
import { clientInfo, connect2025, expectAnswer, expectRefusal, payByX402 } from "./harness/mcp.ts";
import { Contract } from "./harness/openapi.ts";
import { createKey } from "./harness/policies.ts";
import { eventsOf, ok, Session } from "./harness/sessions.ts";

const stack = await useStack();
const { about, http, internal } = stack;
const key = about.internalApiKey;
const session = await Session.start(stack, internal);
const files = `/sessions/${session.id}/files`;
const put = (path, body, headers = {}) => internal.send(`${files}/${path}`, { method: "PUT", body, headers });
const caller = (client) => (name, args, _meta) => client.callTool({ name, arguments: args, _meta });
const call = caller(await connect2025(stack, { key }));
const rpc = (id, method, params) => ({ jsonrpc: "2.0", id, method, params });

function formOf(...parts) {
  const form = new FormData();
  for (const [name, value] of parts) form.append(name, value);
  return form;
}

function expectWarnings({ warnings }, ...patterns) {
  assert.equal(warnings?.length, patterns.length, JSON.stringify(warnings));
  patterns.forEach((pattern, index) => assert.match(warnings[index], pattern));
}

async function oldClient(transport) {
  const client = new OldClient(clientInfo);
  await client.connect(transport);
  after(() => client.close());
  return client;
}

const bridgeOf = (...flags) =>
  oldClient(new StdioClientTransport({ command: tollbox, args: ["mcp", "--data", stack.dataFolder, ...flags], stderr: "ignore" }));

test("a file that comes in a form is written without the form", async () => {
  const flags = ["-s", "--noproxy", "*", "-X", "PUT", "-H", `X-API-Key: ${key}`, "-F", `file=@${stack.file("m.csv", "a,b\n")}`];
  const { stdout } = await run("curl", [...flags, `${about.gatewayUrl}${files}/m.csv`]);
  assert.deepEqual(JSON.parse(stdout), { path: "m.csv", bytes: 4 });
  assert.equal(await session.read("m.csv"), "a,b\n");

  const bytes = randomBytes(3 << 20);
  const large = ok(await put("large", formOf(["upload", new Blob([bytes])], ["note", "x"])));
  expectWarnings(large, /"note" was ignored/);
  assert.ok(bytes.equals(await session.download("large")));
});

test("a form with no file, two files, an option or no end changes nothing", async () => {
  await session.write("kept", "old");
  const large = new Blob([randomBytes(1 << 20)]);
  expectProblem(await put("kept", formOf(["note", "x"])), 400, "invalid_request", /holds no file/);
  expectProblem(await put("kept", formOf(["file", large], ["file", new Blob(["x"])])), 400, "invalid_request", /more than one file/);
  expectProblem(await put("kept", formOf(["file", large], ["append", "true"])), 400, "invalid_request", /append goes in the query/);
  expectProblem(await put("kept", "--a--", { "Content-Type": "multipart/mixed; boundary=a" }), 415, "unsupported_media_type");
  const whole = new Response(formOf(["file", large]));
  const cut = (await whole.arrayBuffer()).slice(0, -20);
  expectProblem(await put("kept", cut, whole.headers), 400, "invalid_request", /ends before its last boundary/);
  assert.equal(await session.read("kept"), "old");
});

test("a compressed body is read as its content, on every kind of route", async () => {
  const request = { command: "echo hi" };
  for (const [coding, compress] of [["gzip", gzipSync], ["Deflate", deflateSync], ["identity", Buffer.from]]) {
    const post = (path, body) =>
      internal.send(path, { method: "POST", headers: { "Content-Encoding": coding }, body: compress(JSON.stringify(body)) });
    const reply = await post("/exec", request);
    expectResult(reply, { stdout: "hi\n" });
    await stack.verify(request, reply);
    assert.deepEqual((await post("/mcp", rpc(1, "ping"))).json.result, {});
  }
  const bytes = Buffer.concat([randomBytes(600_000), Buffer.alloc(3 << 20)]);
  const gzip = { "Content-Encoding": "gzip" };
  ok(await put("packed", gzipSync(bytes), gzip));
  const form = new Response(formOf(["file", new Blob([bytes])]));
  ok(await put("both", gzipSync(await form.arrayBuffer()), { ...gzip, ...Object.fromEntries(form.headers) }));
  expectProblem(await put("both", gzipSync(bytes).subarray(0, -4), gzip), 400, "invalid_request", /cut short/);
  for (const name of ["packed", "both"]) assert.ok(bytes.equals(await session.download(name)), name);

  // With no such header, an archive is a file like any other.
  expectFields(ok(await put("a.gz", gzipSync("x"), { "Content-Type": "application/gzip" })), { bytes: gzipSync("x").length });
});

test("a body may not inflate past its route's limit, and a 413 says how to send more", async () => {
  const tooLong = `{"command": "true"}`.padEnd(2 ** 21 + 1);
  const packed = { method: "POST", headers: { "Content-Encoding": "gzip" }, body: gzipSync(tooLong) };
  for (const reply of [await internal.send("/exec", packed), await internal.exec(tooLong)]) {
    expectProblem(reply, 413, "too_large", /2097152.*PUT \/sessions\/\{id\}\/files/);
  }
  const content = "x".repeat(2 ** 20 + 1);
  expectProblem(await internal.exec({ command: "true", files: [{ path: "a", content }] }), 400, "invalid_request", /start a session/);
});

test("a header that changes a body's meaning in any other way is refused by name", async () => {
  await session.write("kept", "old");
  for (const [name, value, status] of [
    ["Content-Encoding", "br", 415],
    ["Content-Encoding", "gzip, gzip", 415],
    ["Content-Encoding", "gzip", 400],
    ["Content-Transfer-Encoding", "base64", 415],
    ["Content-Range", "bytes 1-2/3", 400],
    ["If-None-Match", "*", 400],
  ]) {
    const [body, headers] = [brotliCompressSync("{}"), { [name]: value }];
    for (const reply of [await put("kept", body, headers), await internal.send("/exec", { method: "POST", body, headers })]) {
      expectProblem(reply, status, status === 415 ? "unsupported_media_type" : "invalid_request", new RegExp(name));
    }
  }
  const headers = { "X-API-Key": key, "Transfer-Encoding": "gzip, chunked" };
  const [response] = await once(httpRequest(`${about.gatewayUrl}${files}/kept`, { method: "PUT", headers }).end(gzipSync("x")), "response");
  expectFields(await json(response), { status: 415, detail: /Transfer-Encoding "gzip, chunked"/ });
  assert.equal(await session.read("kept"), "old");

  const form = await internal.send("/exec", { method: "POST", body: formOf(["command", "true"]) });
  expectProblem(form, 415, "unsupported_media_type", /multipart\/form-data.*Send JSON/);
  const wide = { method: "POST", body: Buffer.from("{}", "utf16le"), headers: { "Content-Type": "application/json; charset=utf-16" } };
  expectProblem(await internal.send("/exec", wide), 415, "unsupported_media_type", /utf-16/);
});

test("paths may start with ~, files have modes, and a link is followed", async () => {
  const request = {
    files: [{ path: "~/n.txt", content: "x" }, { path: "run.sh", content: "#!/bin/sh\necho ran\n", mode: "0755" }],
    command: "cat ~/n.txt; ./run.sh; test ! -e ./~ && echo one > v1.txt && ln -s v1.txt latest",
    artifactPaths: ["latest", "~/n.txt"],
  };
  for (const reply of [await internal.exec(request), await session.exec(request)]) {
    expectResult(reply, { stdout: "xran\n", exitCode: 0 });
    assert.deepEqual(reply.json.artifacts.map(({ contentBase64 }) => atob(contentBase64)), ["one\n", "x"]);
  }
  assert.equal(await session.read("latest"), "one\n");
  expectAnswer(await call("sandbox_read_file", { path: "latest" }), { content: "one\n" });
  expectResult(await session.exec({ command: "pwd", cwd: "~" }), { stdout: "/home/user\n" });
});

test("a field that a job ignores is named at every door, and in its receipt and replay", async () => {
  const request = { command: "true", background: true, pty: true, timeout: 5, agentId: "me" };
  const expected = [/"background" was ignored.*session/, /"pty" was ignored.*session/, /"timeout" was ignored.*timeout_ms/];
  const repeating = internal.with({ "Idempotency-Key": crypto.randomUUID() });
  const reply = await repeating.exec(request);
  await stack.verify(request, reply);
  expectReplay(await repeating.exec(request), reply);
  for (const fields of [
    reply.json,
    (await Array.fromAsync(eventsOf(internal, "/exec", request))).at(-1).data,
    (await runJobByGrpc(about.grpcAddress, "exec", request, { "x-api-key": key })).json,
    expectAnswer(await call("exec", request)),
    JSON.parse((await stack.cli("call", "exec", JSON.stringify(request), "--internal", "--json")).stdout),
  ]) {
    expectWarnings(fields, ...expected);
  }

  const described = new Contract((await http.get("/openapi.json")).json).watch(internal);
  expectWarnings(ok(await described.post("/exec?cwd=/tmp", { command: "true" })), /query's "cwd"/);
  const tool = { name: "hash_generate", args: { input: "a" } };
  expectWarnings(ok(await internal.post("/exec/tool", { tool, dry_run: false })), /"dry_run" was ignored.*dryRun/);
  expectWarnings(ok(await described.post("/exec/simulate", { tool, dryRun: false })), /\/exec\/tool/);
  const misspelt = { command: "true", files: [{ path: "a", content: "", executable: true }] };
  expectWarnings(ok(await internal.post(`/sessions/${session.id}/exec`, misspelt)), /files\[0\]\."executable"/);
  expectResult(await internal.exec({ command: "true", background: false, agentId: "me" }), { warnings: undefined });
});

test("so is one that a free call ignores", async () => {
  expectWarnings(ok(await put("note?apend=true", "x")), /"apend" was ignored.*append, mode/);
  assert.match((await session.open("/files/note?start=1")).headers.get("tollbox-warnings"), /start.*offset, length/);
  expectWarnings(ok(await session.post("/resume", { ttlSeconds: 60 })), /"ttlSeconds" was ignored/);
  expectWarnings(expectAnswer(await call("sandbox_read_file", { path: "note", lines: 5 })), /"lines" was ignored/);
  expectFields(ok(await session.send("GET", "/files?offset=0")), { warnings: undefined });
});

test("a session has the variables that it was started with, and pty may be just true", async () => {
  const own = await Session.start(stack, (await createKey(stack, "own")).client, { env: { A: "1" } });
  const command = await own.spawn("echo $A; stty size", { pty: true });
  expectFields(await own.ended(command), { stdout: "1\r\n24 80\r\n" });
  expectResult(await own.exec({ command: "test -t 1", pty: false }), { exitCode: 1 });
  await own.stop();
});

/**
 * What Gemini's function declarations, OpenAI's tools and Anthropic's tools all take. Gemini's
 * Schema has one type and no additionalProperties, and wants an object's properties; it and OpenAI
 * want a list's items; Anthropic takes no anyOf at the top; and the strict modes take no limits.
 */
function expectPortable(schema, path) {
  const keywords = { object: ["properties", "required"], array: ["items"], string: ["enum"], integer: [], number: [], boolean: [] };
  assert.ok(typeof schema.type === "string" && schema.type in keywords, `${path} needs one type`);
  const foreign = Object.keys(schema).filter((name) => !["type", "description", ...keywords[schema.type]].includes(name));
  assert.deepEqual(foreign, [], path);
  for (const choice of schema.enum ?? []) assert.ok(typeof choice === "string" && choice !== "", path);
  if (schema.type === "array") expectPortable(schema.items ?? {}, `${path}[]`);
  if (schema.type !== "object") return;
  const properties = Object.entries(schema.properties ?? {});
  assert.ok(properties.length > 0, `${path} needs properties`);
  for (const name of schema.required ?? []) assert.ok(name in schema.properties, `${path} requires ${name}`);
  for (const [name, property] of properties) {
    assert.match(name, /^[a-zA-Z_]\w{0,63}$/);
    expectPortable(property, `${path}.${name}`);
  }
}

test("every MCP schema is in the subset that the three providers take, and its example fits it", async () => {
  const { tools } = await (await bridgeOf("--internal", "--share", stack.folder)).listTools();
  for (const name of ["data_filter", "sandbox_exec", "sandbox_upload"]) assert.ok(tools.some((tool) => tool.name === name), name);
  const ajv = new Ajv2020({ strict: true });
  for (const { name, description, inputSchema, outputSchema } of tools) {
    assert.match(name, /^[a-zA-Z_][\w-]{0,63}$/);
    assert.ok(description.length <= 1024, `${name} has too long a description`);
    for (const schema of [inputSchema, outputSchema ?? inputSchema]) {
      assert.equal(schema.type, "object");
      expectPortable(schema, name);
    }
    const example = JSON.parse(/\nExample: (.*)$/.exec(description)[1]);
    assert.ok(ajv.validate(inputSchema, example), `${name}: ${ajv.errorsText()}`);
  }
  for (const refused of [{}, { type: "array" }, { type: "object" }, { type: ["string", "number"] }, { type: "string", default: "" }]) {
    assert.throws(() => expectPortable(refused, "sample"));
  }
});

test("a value of any type may come as JSON in a string, and real text in quotes", async () => {
  for (const [input_data, result] of [["[1, 2, 3]", 3], [[1, 2, 3], 3], [`"[1, 2, 3]"`, 9], ["plain words", 11]]) {
    expectAnswer(await call("tool_compute_sandbox", { python_code: "result = len(input_data)", input_data }), { result });
  }
  const request = { python_code: "result = len(input_data)", input_data: "[1, 2, 3]" };
  expectResult(await internal.post("/tools/tool_compute_sandbox/run", request), { result: 9 });
  const filter = { data: `[{"n": 1}, {"n": 3}]`, where: { path: "n", op: "gt", value: "2" }, select: [], dryRun: "false" };
  const filtered = expectAnswer(await call("data_filter", filter), { dryRun: false, result: { output: [{ n: 3 }], exitCode: 0 } });
  expectWarnings(filtered, /value was taken as a number/);
});

test("a model's slip that leaves one reading is mended, and its receipt is for what it sent", async () => {
  const secret = randomBytes(12).toString("hex");
  const request = {
    command: "echo $A; cat a",
    env: JSON.stringify({ A: "1", TOKEN: secret }),
    files: [{ path: "a", content: "x", contentBase64: "", mode: "" }],
    timeout_ms: "20000",
    image: "",
  };
  const answer = expectAnswer(await call("exec", request), { stdout: "1\nx", warnings: undefined });
  await stack.verify(request, { json: answer });
  const stored = (await stack.cli("jobs", "show", answer.jobId, "--json")).stdout;
  assert.ok(stored.includes("[redacted]") && !stored.includes(secret), stored);

  const inSession = { command: "echo $A", endpoint: "", params: `{"env": "{\\"A\\": 2}", "timeout": 5}` };
  expectWarnings(expectAnswer(await call("sandbox_exec", inSession), { stdout: "2\n" }), /"timeout" was ignored/);
  const written = { path: "filled", content: "x", contentBase64: "", encoding: "", append: "false" };
  expectAnswer(await call("sandbox_write_file", written), { bytes: 1 });
  expectRefusal(await call("exec", { command: "true", env: "A=1" }), "invalid_request", /env must be an object/);
});

test("the policy judges what will run, however it was written", async () => {
  const deny_if = [{ path: "args.env.LD_PRELOAD", op: "exists", value: true }, { path: "args.timeout_ms", op: "gt", value: 30_000 }];
  const policy = stack.file("strict.json", { version: "1", default: "allow", tools: { exec: { deny_if } } });
  const strict = caller(await connect2025(stack, await createKey(stack, "strict", "--policy", policy)));
  for (const slip of [{ env: `{"LD_PRELOAD": "x"}` }, { timeout_ms: "40000" }]) {
    expectRefusal(await strict("exec", { command: "true", ...slip }), "denied");
  }
  expectAnswer(await strict("exec", { command: "true", env: `{"A": "x"}`, timeout_ms: "20000" }));
});

test("the kind that the policy sees is the one that runs", async () => {
  const tools = { sandbox_exec: { deny_if: [{ path: "args.kind", op: "eq", value: "mcp" }] } };
  const policy = stack.file("no-mcp.json", { version: "1", default: "allow", tools });
  const own = caller(await connect2025(stack, await createKey(stack, "no-mcp", "--policy", policy)));
  expectAnswer(await own("sandbox_start", {}));
  const request = { endpoint: "true", action: "list" };
  expectRefusal(await own("sandbox_exec", request), "denied");
  expectRefusal(await own("sandbox_exec", { ...request, params: { kind: "mcp" } }), "denied");
  for (const disguised of [request, { instruction: "Look around." }]) {
    expectRefusal(await own("sandbox_exec", { ...disguised, params: { kind: "bash" } }), "invalid_request", /command is required/);
  }
  expectAnswer(await own("sandbox_stop", {}));
});

test("the official SDK 1.12 lists and calls tools, over HTTP and through the bridge", async () => {
  const requestInit = { headers: { Authorization: `Bearer ${key}` } };
  const overHttp = new StreamableHTTPClientTransport(new URL(`${about.gatewayUrl}/mcp`), { requestInit });
  for (const client of [await oldClient(overHttp), await bridgeOf("--internal")]) {
    assert.ok((await client.listTools()).tools.some(({ name }) => name === "exec"));
    expectAnswer(await caller(client)("exec", { command: "echo hi" }), { stdout: "hi\n" });
    expectRefusal(await caller(client)("exec", {}), "invalid_request");
  }
});

test("the bridge speaks 2024-11-05, and both doors take a batch of 2025-03-26", async () => {
  const echo = (id) => rpc(id, "tools/call", { name: "exec", arguments: { command: `echo ${id}` } });
  const notification = { jsonrpc: "2.0", method: "notifications/initialized" };
  const batch = [echo(3), notification, echo(4), 5];
  const expectBatch = (replies) =>
    assert.deepEqual(
      replies.map(({ id, result, error }) => [id, result?.structuredContent.stdout ?? error.code]),
      [[3, "3\n"], [4, "4\n"], [null, -32600]],
    );
  const hello = rpc(1, "initialize", { protocolVersion: "2024-11-05", capabilities: {}, clientInfo });
  const bridge = spawn(tollbox, ["mcp", "--data", stack.dataFolder, "--internal"], { stdio: ["pipe", "pipe", "ignore"] });
  bridge.stdin.end([hello, notification, rpc(2, "tools/list"), batch].map((message) => JSON.stringify(message)).join("\n"));
  const lines = (await text(bridge.stdout)).trim().split("\n").map((line) => JSON.parse(line));

  assert.equal(lines.length, 3);
  assert.equal(lines.find(({ id }) => id === 1).result.protocolVersion, "2024-11-05");
  assert.ok(lines.find(({ id }) => id === 2).result.tools.length > 10);
  expectBatch(lines.find(Array.isArray));
  expectBatch((await internal.post("/mcp", batch)).json);
  assert.equal((await internal.post("/mcp", [notification])).status, 202);
  assert.match((await internal.post("/mcp", Array(17).fill(echo(1)))).json.error.message, /1 to 16/);
});

test("a wallet's free call with no token is asked for it, and the bridge adds it to each", async () => {
  const anyone = caller(await connect2025(stack));
  const payment = await payByX402(stack, (await stack.wallet()).account, await anyone("sandbox_start", {}));
  const { session_token } = expectAnswer(await anyone("sandbox_start", {}, payment));
  expectRefusal(await anyone("sandbox_read_file", { path: "." }), "no_active_sandbox", /Send the session_token/);
  expectAnswer(await anyone("sandbox_stop", { session_token }));

  const bridged = caller(await bridgeOf());
  expectAnswer(await bridged("sandbox_start", {}), { paymentProtocol: "x402" });
  expectAnswer(await bridged("sandbox_poll", {}), { commands: [] });
  expectAnswer(await bridged("sandbox_stop", {}));
});

test("llms.txt gives the limits that hold for its reader", async () => {
  assert.match((await http.get("/llms.txt")).text, /at most 60000\. .* 512 MiB of memory/);
  const { client } = await createKey(stack, "big", "--timeout", "5m", "--memory-mib", "1024");
  assert.match((await client.get("/llms.txt")).text, /at most 300000\. .* 1024 MiB of memory/);
  expectProblem(await client.exec({ command: "true", timeout_ms: 300_001 }), 400, "invalid_request", /300000.*background/);
});
