// Sessions, from an MCP client alone. TOLLBOX_TEST_LONG makes the loop 200 commands.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { after, afterEach, test } from "node:test";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

import { expectCharges, useStack, waitFor } from "./harness/index.ts";
import { connect2025, connect2026, expectAnswer, expectRefusal, payByX402 } from "./harness/mcp.ts";
import { createKey, reloading } from "./harness/policies.ts";
import { listen } from "./harness/ports.ts";

/** An MCP server on the official SDK, whose one tool says which token it was sent. */
async function serveMcp() {
  const site = { requests: 0 };
  const http = createServer(async (request, response) => {
    site.requests += 1;
    const server = new McpServer({ name: "whoami", version: "1" });
    const content = [{ type: "text", text: `you are ${request.headers["x-token"]}` }];
    server.registerTool("whoami", {}, () => ({ content }));
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    await server.connect(transport);
    await transport.handleRequest(request, response);
  });
  after(() => http.close().closeAllConnections());
  return Object.assign(site, { host: await listen(http) });
}

const [allowed, unlisted] = [await serveMcp(), await serveMcp()];
const stack = await useStack({
  policy: { version: "1", default: "allow" },
  config: { executor: { network: [allowed.host] } },
});
const usePolicy = (policy) => reloading(stack, () => stack.file("policy.json", policy));
const caller = (client) => (name, args, _meta) => client.callTool({ name, arguments: args, _meta });
const call = caller(await connect2026(stack, { key: stack.about.internalApiKey }));
const shell = (command, more) => ({ kind: "bash", wallet_address: "anon", command, ...more });
const bash = (command, more) => call("sandbox_exec", shell(command, more));
const viaMcp = (endpoint, more) =>
  call("sandbox_exec", { kind: "mcp", wallet_address: "anon", endpoint, action: "list", ...more });

afterEach(async () => {
  assert.equal((await stack.cli("sessions", "kill", "--all")).exitCode, 0);
});

test("upload a 10 MB CSV, summarize it, draw a plot, and see the PNG", async () => {
  const rows = Array.from({ length: 1_200_000 }, (_, day) => `${day},${day % 10}\n`);
  const content = `day,sales\n${rows.join("")}`;
  assert.ok(content.length > 10_000_000);
  const summarize = `import pandas as pd; sales = pd.read_csv("sales.csv").sales
print(len(sales), sales.mean()); sales.hist().figure.savefig("out/plot.png", dpi=300)`;

  // The first start waits for the image to be built, and is told to ask again.
  let started = await call("sandbox_start", { image: "data" });
  while (started.structuredContent.code === "image_building") {
    started = await call("sandbox_start", { image: "data" });
  }
  expectAnswer(started, { image: "data" });
  const written = await call("sandbox_write_file", { path: "sales.csv", content });
  expectAnswer(written, { bytes: content.length });
  const request = shell(`mkdir out; python3 -c '${summarize}'`, { params: { timeout_ms: 60_000 } });
  let result = await call("sandbox_exec", request);
  while (result.structuredContent.handle) {
    result = await call("get_result", { handle: result.structuredContent.handle });
  }
  expectAnswer(result, { stdout: "1200000 4.5\n" });

  const plot = await call("sandbox_read_file", { path: "/workspace/out/plot.png" });
  const { bytes } = expectAnswer(plot, { mimeType: "image/png" });
  const picture = Buffer.from(plot.content.find(({ type }) => type === "image").data, "base64");
  assert.deepEqual([picture.length, picture.toString("latin1", 1, 4)], [bytes, "PNG"]);
  assert.ok(bytes > 16_384, "it must take more than the first read");
  const { entries } = expectAnswer(await call("sandbox_read_file", { path: "out" }));
  assert.deepEqual(entries, [{ name: "plot.png", type: "file", bytes, mode: "644" }]);
});

test("files keep their bytes, and text is read in pieces that end between characters", async () => {
  await call("sandbox_start", {});
  const contentBase64 = randomBytes(3000).toString("base64");
  await call("sandbox_write_file", { path: "a.bin", content: contentBase64, encoding: "base64" });
  expectAnswer(await call("sandbox_read_file", { path: "a.bin" }), { contentBase64 });

  const content = "€".repeat(10_000);
  await call("sandbox_write_file", { path: "a.txt", content });
  const first = expectAnswer(await call("sandbox_read_file", { path: "a.txt" }));
  const rest = await call("sandbox_read_file", { path: "a.txt", offset: first.nextOffset });
  assert.equal(first.content + expectAnswer(rest, { nextOffset: undefined }).content, content);
  expectRefusal(await call("sandbox_read_file", { path: "../etc/passwd" }), "invalid_request");
});

test("a server in the background answers the next command, until it is killed", async () => {
  await call("sandbox_start", {});
  await bash("echo hello > page.txt");
  const started = await bash("python3 -m http.server 8000", { params: { background: true } });
  const { commandId } = expectAnswer(started, { running: true });

  const fetched = await bash("until curl -sf 127.0.0.1:8000/page.txt; do sleep 0.1; done");
  expectAnswer(fetched, { stdout: "hello\n" });
  const killed = await call("sandbox_poll", { commandId, kill: true });
  expectAnswer(killed, { running: false, stderr: /GET \/page\.txt/ });
});

test("a loop of commands survives an extension", async () => {
  const count = process.env.TOLLBOX_TEST_LONG ? 200 : 10;
  const { expiresAt } = expectAnswer(await call("sandbox_start", {}));
  for (let round = 1; round <= count; round++) {
    expectAnswer(await bash("echo >> rounds; wc -l < rounds"), { stdout: `${round}\n` });
    if (round !== count / 2) continue;
    const extended = expectAnswer(await call("sandbox_extend", { ttlSeconds: 600 }));
    assert.equal(Date.parse(extended.expiresAt) - Date.parse(expiresAt), 600_000);
  }
});

test("with no session the model is told to start one, and a label picks among its own", async () => {
  expectRefusal(await bash("true"), "no_active_sandbox", /No active sandbox.*sandbox_start/);
  const { sessionId } = expectAnswer(await call("sandbox_start", { wallet_address: "0xOld" }));
  const newest = expectAnswer(await call("sandbox_start", {}));

  expectAnswer(await bash("true"), { sessionId: newest.sessionId });
  const request = shell("echo $WHO", { wallet_address: "0xOld", params: { env: { WHO: "me" } } });
  const json = expectAnswer(await call("sandbox_exec", request), { sessionId, stdout: "me\n" });
  await stack.verify(request, { json }, "sandbox_exec");
  expectRefusal(await bash("true", { image: "data" }), "invalid_request", /this session's/);
  const task = { kind: "agent", wallet_address: "anon", instruction: "Look around." };
  expectRefusal(await caller(await connect2025(stack))("sandbox_exec", task), "no_model");
});

test("a call that was meant for a session that has ended lands in no other", async () => {
  const [alice, bob] = [{ wallet_address: "alice" }, { wallet_address: "bob" }];
  const { session_token } = expectAnswer(await call("sandbox_start", bob));
  stack.secrets.add(session_token);
  await bash("echo kept > work", bob);
  expectRefusal(await bash("rm -rf ./*", { ...alice, session_token }), "not_found");
  expectAnswer(await call("sandbox_start", { ...alice, ttlSeconds: 1 }));
  const open = async () => (await stack.internal.get("/sessions")).json.sessions.length;
  await waitFor("hers to expire", async () => (await open()) === 1);

  for (const label of [alice, { wallet_address: "anon" }, { wallet_address: "nobody" }]) {
    expectRefusal(await bash("rm -rf ./*", label), "no_active_sandbox");
    expectRefusal(await call("sandbox_stop", label), "no_active_sandbox");
  }
  expectAnswer(await bash("cat work", bob), { stdout: "kept\n" });
});

test("kind mcp lists and calls a stdio server inside the session", async () => {
  await call("sandbox_start", {});
  const content = `from mcp.server.fastmcp import FastMCP
server = FastMCP("sums")
@server.tool()
def add(a: int, b: int) -> int: return a + b
server.run()`;
  await call("sandbox_write_file", { path: "tools/server.py", content });
  await bash("echo 'raise SystemExit' > json.py");
  const endpoint = "python3 tools/server.py";

  assert.deepEqual(expectAnswer(await viaMcp(endpoint)).tools.map(({ name }) => name), ["add"]);
  const sum = await viaMcp(endpoint, { action: "call", tool: "add", arguments: { a: 40, b: 2 } });
  expectAnswer(sum, { structuredContent: { result: 42 } });
  expectAnswer(await viaMcp("nosuchserver"), { error: /did not answer/, stderr: /not found/ }, true);
  expectRefusal(await viaMcp(endpoint, { action: "call" }), "invalid_request", /tool is required/);
});

test("kind mcp reaches an HTTP server only if the operator allowed it", async () => {
  await call("sandbox_start", {});
  const url = `http://${allowed.host}/mcp`;
  assert.equal(expectAnswer(await viaMcp(url)).tools[0].name, "whoami");
  const params = { headers: { "X-Token": "guest" } };
  const content = [{ type: "text", text: "you are guest" }];
  expectAnswer(await viaMcp(url, { action: "call", tool: "whoami", params }), { content });

  expectAnswer(await viaMcp(`http://${unlisted.host}/mcp`), { error: /must allow/ }, true);
  assert.equal(unlisted.requests, 0);
});

test("a second caller gets nothing with the first one's address, id or spent payment", async () => {
  const anyone = caller(await connect2025(stack));
  const pay = async (wallet, name, args) => {
    const payment = await payByX402(stack, wallet.account, await anyone(name, args));
    return { payment, result: await anyone(name, args, payment) };
  };
  const [owner, other] = [await stack.wallet(), await stack.wallet()];
  const label = { wallet_address: owner.address };
  const start = await pay(owner, "sandbox_start", label);
  const { sessionId, session_token } = expectAnswer(start.result);
  stack.secrets.add(session_token);
  await anyone("sandbox_write_file", { path: "secret", content: "mine", session_token });
  const read = shell("cat secret", label);
  const exec = await pay(owner, "sandbox_exec", read);
  expectAnswer(exec.result, { stdout: "mine", sessionId });

  expectRefusal((await pay(other, "sandbox_exec", read)).result, "no_active_sandbox");
  expectRefusal(await call("sandbox_exec", read), "no_active_sandbox");
  expectRefusal(await anyone("sandbox_exec", read, exec.payment), "conflict");
  expectRefusal(await anyone("sandbox_start", label, start.payment), "conflict");
  for (const name of ["sandbox_read_file", "sandbox_stop"]) {
    expectRefusal(await anyone(name, { path: "secret", ...label }), "no_active_sandbox");
    expectRefusal(await anyone(name, { path: "secret", session_token: sessionId }), "not_found");
  }

  expectAnswer(await anyone("sandbox_stop", { session_token }), { state: "stopped" });
  await expectCharges(owner, 5, 1);
  await expectCharges(other);
});

test("a rule on commands holds for every kind and door, and the list shows what is allowed", async () => {
  const deny_if = [{ path: "args.command", op: "contains", value: "curl" }];
  const tools = { sandbox_exec: { deny_if }, exec: { action: "deny" }, json_parse: {} };
  await usePolicy({ version: "1", default: "deny", tools });
  const { key, client: rest } = await createKey(stack, "agent");
  const client = await connect2025(stack, { key });

  const names = (await client.listTools()).tools.map(({ name }) => name);
  assert.deepEqual(names.filter((name) => !name.startsWith("sandbox_")), ["json_parse", "get_result"]);
  assert.ok(names.includes("sandbox_start") && !names.includes("sandbox_run"));
  const { sessionId, session_token } = expectAnswer(await caller(client)("sandbox_start", {}));
  const overRest = rest.with({ "X-Session-Token": session_token });
  const { detail } = (await overRest.post(`/sessions/${sessionId}/exec`, { command: "curl x" })).json;
  const decoy = { kind: "mcp", action: "list", endpoint: "curl x", command: "true" };
  for (const request of [shell("curl x"), shell("", decoy)]) {
    expectAnswer(await caller(client)("sandbox_exec", request), { code: "denied", detail }, true);
  }
  await caller(client)("sandbox_stop", {});
});
