// Input, terminals, the interpreter and ports. The stack has no taps, which would hold a port's bytes.

import assert from "node:assert/strict";
import { createHash, randomUUID } from "node:crypto";
import { afterEach, beforeEach, test } from "node:test";

import { noBrowser, openPage } from "./harness/browser.ts";
import {
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  grpcurl,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { connect2026, expectAnswer } from "./harness/mcp.ts";
import { administer, createKey } from "./harness/policies.ts";
import { siteSource, visit } from "./harness/port-visits.ts";
import { eventsOf, launcher, ok, Session, startOnceBuilt } from "./harness/sessions.ts";

const stack = await useStack({
  plain: true,
  config: { local: { first_call: false }, executor: { launcher }, gateway: { ports: { max_mib: 1 } } },
});
const long = process.env.TOLLBOX_TEST_LONG;
const onlyOnce = { skip: launcher !== "namespaces" && "the launcher plays no part in it" };

let session: Session;
beforeEach(async () => {
  session = await Session.start(stack, stack.internal);
});
afterEach(() => session.send("DELETE"));

const type = async (path: string, text: string) => ok(await session.post(`${path}/input`, { text }));
const idOf = (path: string) => path.slice("/commands/".length);

async function serveSite() {
  await session.write("site.js", siteSource);
  await session.printed(await session.spawn("node site.js"), /listening/);
}

const openPort = async (request: object = {}) => String(ok(await session.post("/ports", { port: 8000, ...request })).url);

/** Calls tools through the official client, and waits for those that give a handle. */
async function mcpCaller() {
  const client = await connect2026(stack, { key: stack.about.internalApiKey });
  return async (name: string, args: object) => {
    let result = await client.callTool({ name, arguments: args });
    while (result.structuredContent.handle) {
      result = await client.callTool({ name: "get_result", arguments: { handle: result.structuredContent.handle } });
    }
    return result;
  };
}

const pictureIn = ({ content }) => Buffer.from(content.find(({ type, mimeType }) => type === "image" && mimeType === "image/png").data, "base64");

test("python3 -i is driven through a terminal, Ctrl-C included", async () => {
  const python = await session.spawn("python3 -i", { pty: { cols: 100, rows: 30 } });
  await session.printed(python, />>> $/);
  await type(python, "import os, time; kept = 6 * 7; print(os.environ['TERM'], *os.get_terminal_size())\n");
  await session.printed(python, /xterm-256color 100 30\r\n>>> $/);

  // It waits in short steps, since Python misses a signal that comes just before a sleep.
  await type(python, "print('as' + 'leep'); [time.sleep(0.1) for _ in range(9999)]\n");
  await session.printed(python, /asleep/);
  await type(python, "\u0003");
  await session.printed(python, /KeyboardInterrupt\r\n>>> /);

  ok(await session.post(`${python}/resize`, { cols: 132, rows: 43 }));
  await type(python, "print(kept, *os.get_terminal_size())\n");
  await session.printed(python, /42 132 43\r\n>>> $/);
  ok(await session.post(`${python}/input`, { close: true }));
  expectFields(await session.ended(python), { running: false, exitCode: 0, stderr: "" });
});

test("input arrives as it was sent, and the log commits to it", async () => {
  const command = "od -An -tx1; exit 3";
  const dump = await session.spawn(command, { interactive: true, stdin: "a" });
  const commandId = idOf(dump);
  expectFields(await type(dump, "é"), { commandId });
  expectFields(ok(await session.send("GET", "/commands")), { commands: [{ commandId, command, running: true, interactive: true }] });
  expectProblem(await session.post(`${dump}/input`, { text: "a", base64: "YQ==" }), 400, "invalid_request");
  ok(await session.post(`${dump}/input`, { base64: btoa("\xff\0"), close: true }));

  const end = await session.ended(dump);
  expectFields(end, { stdout: " 61 c3 a9 ff 00\n", exitCode: 3 });
  const salt = Buffer.from(String(end.inputSalt).slice(2), "hex");
  const inputDigest = `0x${createHash("sha256").update(salt).update(Buffer.from("61c3a9ff00", "hex")).digest("hex")}`;
  assert.deepEqual([salt.length, end.inputDigest], [32, inputDigest]);
  const entries = async () => (await stack.entries()).filter(({ kind, jobId }) => kind === "input" && jobId === commandId);
  await waitFor("its entry", async () => (await entries()).length);
  expectProblem(await session.post(`${dump}/input`, { text: "late" }), 400, "invalid_request");
  const [entry, ...more] = await entries();
  expectFields(entry, { exitCode: 3, inputDigest });
  assert.deepEqual(more, []);
});

test("a signal reaches any command, and input that nobody reads is bounded", async () => {
  const waiter = await session.spawn("trap 'echo caught' USR1; echo up; while :; do sleep 0.05; done");
  await session.printed(waiter, /up/);
  expectProblem(await session.post(`${waiter}/input`, { text: "x" }), 400, "invalid_request");
  expectProblem(await session.post(`${waiter}/resize`, { cols: 80, rows: 24 }), 400, "invalid_request");
  expectProblem(await session.post(`${waiter}/signal`, { signal: "SIGSEGV" }), 400, "invalid_request");
  ok(await session.post(`${waiter}/signal`, { signal: "SIGUSR1" }));
  await session.printed(waiter, /caught/);
  ok(await session.post(`${waiter}/signal`, { signal: "SIGTERM" }));
  expectFields(await session.ended(waiter), { exitCode: 143 });

  const deaf = await session.spawn("sleep 600", { interactive: true });
  const replies = [];
  while (replies.length < 5) replies.push(await session.post(`${deaf}/input`, { text: "x".repeat(1 << 20) }));
  ok(replies[0]);
  expectProblem(replies[4], 429, "session_busy");
});

test("a command is followed again after a hang-up, and nothing is repeated", async () => {
  const talker = await session.spawn("echo one; read -r word; echo $word; echo oops >&2", { interactive: true });
  let offset: unknown;
  for await (const { event, data } of session.follow(talker)) {
    expectFields({ event, ...data }, { event: "stdout", text: "one\n", offset: 4, truncated: false });
    offset = data.offset;
    break;
  }
  await type(talker, "two\n");

  const events = await Array.fromAsync(session.follow(`${talker}?stdoutOffset=${String(offset)}`));

  const textOf = (name: string) => events.map(({ event, data }) => (event === name ? data.text : "")).join("");
  assert.deepEqual([textOf("stdout"), textOf("stderr"), events.at(-1)?.event], ["two\n", "oops\n", "result"]);
  expectFields(events.at(-1).data, { running: false, exitCode: 0, stdoutOffset: 8 });
});

test("a one-shot job streams its output, and is paid for first", async () => {
  const wallet = await stack.wallet();
  const request = { command: "echo one; echo two >&2; exit 4" };
  const seen: string[] = [];
  for await (const { event, data } of eventsOf(await wallet.stockClient(stack.http), "/exec", request)) {
    seen.push(event + String(data.text ?? ""));
    if (event === "start") await expectCharges(wallet, 1);
    if (event !== "result") continue;
    expectFields(data, { stdout: "one\n", stderr: "two\n", exitCode: 4, charged: true });
    await stack.verify(request, { json: data });
  }
  assert.deepEqual([seen.shift(), seen.pop(), seen.sort()], ["start", "result", ["stderrtwo\n", "stdoutone\n"]]);
});

test("Python keeps its variables through an error and a timeout, and starts afresh if it dies", async () => {
  const wallet = await stack.wallet();
  const request = { code: "import sys; kept = 41; print('out'); print('err', file=sys.stderr)\nkept + 1", timeout_ms: 60_000 };
  const first = await session.as(await wallet.stockClient(stack.http)).post("/code", request);
  expectResult(first, { success: true, stdout: "out\n", stderr: "err\n", results: [{ text: "42" }], error: null, executionCount: 1 });
  await stack.verify(request, first, "sandbox_code");
  await expectCharges(wallet, 1);

  const failed = await session.cell("kept / 0");
  expectResult(failed, { success: false, results: [] });
  expectFields(failed.json.error, { name: "ZeroDivisionError", value: "division by zero", traceback: /kept/ });
  expectResult(await session.cell("while True: pass", { timeout_ms: 1000 }), { success: false, limitExceeded: "wall_time" });
  const rich = await session.cell("from IPython.display import HTML\nimport asyncio\nawait asyncio.sleep(0)\n!echo shell\nHTML(f'<b>{kept}</b>')");
  expectResult(rich, { stdout: /^shell\r?\n$/ });
  expectFields(rich.json.results[0], { html: "<b>41</b>" });

  const waiting = { code: "import os, time\nprint('waiting', flush=True)\nwhile not os.path.exists('go'): time.sleep(0.05)", timeout_ms: 60_000 };
  let last;
  for await (last of session.stream(waiting, "/code")) {
    if (last.event !== "stdout" || !String(last.data.text).includes("waiting")) continue;
    expectProblem(await session.cell("1"), 429, "session_busy");
    await session.write("go", "");
  }
  expectFields(last.data, { success: true, stdout: "waiting\n" });

  expectFields(ok(await session.cell("os._exit(1)")).error, { name: "InterpreterDied" });
  expectResult(await session.cell("'kept' in dir()"), { results: [{ text: "False" }], executionCount: 1 });
});

test("JavaScript keeps its variables too, apart in each context", async () => {
  const cell = (code: string, more = {}) => session.cell(code, { language: "javascript", ...more });
  expectResult(await cell("const kept = await Promise.resolve(20); console.log(require('os').EOL.length); kept"), { stdout: "1\n", results: [{ text: "20" }] });
  expectResult(await cell("let twice = kept * 2"), { success: true });
  expectResult(await cell("let twice = kept * 2 + 2; twice"), { results: [{ text: "42" }] });
  expectResult(await cell("for (;;);", { timeout_ms: 1000 }), { limitExceeded: "wall_time" });
  expectResult(await cell("twice"), { results: [{ text: "42" }] });
  expectFields(ok(await cell("kept", { context: "other" })).error, { name: "ReferenceError", value: /kept/ });

  ok(await session.send("DELETE", "/commands/javascript-default"));
  expectResult(await cell("typeof kept === 'undefined'"), { results: [{ text: "true" }], executionCount: 1 });
  for (const wrong of [{ language: "cobol" }, { context: "a/b" }]) expectProblem(await cell("1", wrong), 400, "invalid_request");
});

test("over MCP a cell's picture is an image, and the other tools do as REST does", async () => {
  const call = await mcpCaller();
  const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
  expectAnswer(await call("sandbox_write_file", { path: "dot.png", content: png, encoding: "base64", mode: "600" }));
  expectAnswer(await call("sandbox_code", { code: "from IPython.display import Image; dot = Image('dot.png')", timeout_ms: 60_000 }), { success: true });
  expectAnswer(await call("sandbox_pause", {}), { state: "paused", sessionId: session.id });
  expectAnswer(await call("sandbox_resume", {}), { processesKept: true });
  assert.equal(pictureIn(await call("sandbox_code", { code: "dot" })).toString("base64"), png);

  const shell = { kind: "bash", wallet_address: "anon", command: "read -r a; stty size; stat -c %a $a; sleep 600", params: { pty: { cols: 80, rows: 24 } } };
  const { commandId } = expectAnswer(await call("sandbox_exec", shell), { running: true });
  expectAnswer(await call("sandbox_resize", { commandId, cols: 90, rows: 20 }));
  expectAnswer(await call("sandbox_input", { commandId, text: "dot.png\n" }));
  await session.printed(`/commands/${commandId}`, /20 90\r\n600/);
  expectAnswer(await call("sandbox_signal", { commandId, signal: "SIGKILL" }));
  expectFields(await session.ended(`/commands/${commandId}`), { exitCode: 137 });
  const { commands } = expectAnswer(await call("sandbox_poll", {}));
  assert.deepEqual(commands.map((each) => each.commandId).sort(), [commandId, "python-default"].sort());

  const { snapshotId } = expectAnswer(await call("sandbox_snapshot", {}));
  expectFields(expectAnswer(await call("sandbox_list_snapshots", {})).snapshots[0], { snapshotId });
  expectAnswer(await call("sandbox_delete_snapshot", { snapshotId }));
  expectAnswer(await call("sandbox_remove_file", { path: "dot.png" }));
  expectProblem(await session.send("GET", "/files/dot.png"), 404, "not_found");
  const { url } = expectAnswer(await call("sandbox_port", { port: 8000 }));
  expectProblem(await visit(url), 502, "port_unreachable");
  expectAnswer(await call("sandbox_close_port", { port: 8000 }));
  expectProblem(await visit(url), 404, "not_found");
});

const skip = !long && "it builds the data image: set TOLLBOX_TEST_LONG";

test("over MCP a medium session takes a 50 MB CSV, keeps a DataFrame and returns a chart", { skip }, async () => {
  await (await startOnceBuilt(stack, { image: "data" })).stop();
  const call = await mcpCaller();
  expectAnswer(await call("sandbox_start", { image: "data", size: "medium" }), { size: "medium" });
  const rows = Array.from({ length: 500_000 }, (_, row) => `sensor-${String(row).padStart(9, "0")},${row % 1000}\n`).join("");
  let written = await call("sandbox_write_file", { path: "data.csv", content: "name,value\n" });
  for (let part = 0; part < 5; part++) written = await call("sandbox_write_file", { path: "data.csv", content: rows, append: true });
  assert.ok(Number(expectAnswer(written).bytes) > 50_000_000);
  const cell = (code: string) => call("sandbox_code", { code, timeout_ms: 60_000 });

  expectAnswer(await cell("import pandas as pd; table = pd.read_csv('data.csv'); len(table)"), { results: [{ text: "2500000" }] });
  expectFields(expectAnswer(await cell("table.describe()")).results[0], { text: /499\.5|4\.995/, html: /<table/ });
  const chart = pictureIn(await cell("table.value.hist();"));

  assert.equal(chart.toString("latin1", 0, 8), "\x89PNG\r\n\x1a\n");
  assert.ok(chart.readUInt32BE(16) > 300, "its width");
  expectAnswer(await call("sandbox_stop", {}), { state: "stopped" });
});

test("gRPC has the same calls", onlyOnce, async () => {
  const call = (method: string, request: object = {}) => {
    const named = { session: { id: session.id }, ...request };
    const body = method === "StreamJob" ? { job: named } : named;
    const service = method.endsWith("Job") ? "GatewayService" : "SessionService";
    return grpcurl(stack.about.grpcAddress, `tollbox.gateway.v1.${service}/${method}`, body, { "x-api-key": stack.about.internalApiKey });
  };
  /** The JSON that the reply holds, or the list of it. */
  const ask = async (method: string, request: object = {}) => {
    const { code, stderr, json } = await call(method, request);
    assert.equal(code, "OK", stderr);
    const text = Object.entries(json).find(([name]) => /json$/i.test(name))?.[1];
    return Array.isArray(text) ? text.map((each) => JSON.parse(each)) : JSON.parse(text || "{}");
  };
  const job = (operation: string, request: object) => ({ operation, argumentsJson: JSON.stringify(request) });

  await ask("WriteFile", { path: "ask", content: btoa("read -r a; echo heard $a; stty size; sleep 600"), mode: "755" });
  const { commandId } = await ask("RunJob", job("sandbox_exec", { command: "./ask", pty: { cols: 80, rows: 24 } }));
  await ask("ResizeTerminal", { commandId, cols: 90, rows: 20 });
  await ask("SendInput", { commandId, input: btoa("you\n") });
  await session.printed(`/commands/${commandId}`, /20 90/);
  await ask("SendSignal", { commandId, signal: "SIGKILL" });
  expectFields(await session.ended(`/commands/${commandId}`), { exitCode: 137 });
  assert.match((await call("FollowCommand", { commandId })).stdout, /heard you/);
  expectFields((await ask("ListCommands"))[0], { commandId, exitCode: 137 });
  assert.match((await call("StreamJob", job("sandbox_code", { code: "console.log('live')", language: "javascript" }))).stdout, /"live\\n"[^]*"result"/);
  assert.match((await call("StreamJob", { ...job("exec", { command: "echo live" }), session: undefined })).stdout, /"live\\n"[^]*"result"/);

  expectFields(await ask("PauseSession"), { state: "paused" });
  assert.match((await call("RemoveFile", { path: "ask" })).stderr, /FailedPrecondition[^]*session_paused/);
  expectFields(await ask("ResumeSession"), { processesKept: true });
  await ask("RemoveFile", { path: "ask" });
  const { snapshotId, digest } = await ask("RunJob", job("sandbox_snapshot", {}));
  assert.deepEqual(await ask("ListSnapshots"), [await ask("GetSnapshot", { snapshotId })]);
  const pieces = [...(await call("ReadSnapshot", { snapshotId })).stdout.matchAll(/"content": "(.*)"/g)];
  const archive = Buffer.concat(pieces.map(([, piece]) => Buffer.from(piece, "base64")));
  assert.equal(`sha256:${createHash("sha256").update(archive).digest("hex")}`, digest);
  assert.ok(!archive.includes("workspace/ask"));
  await ask("DeleteSnapshot", { snapshotId });
  assert.equal((await call("GetSnapshot", { snapshotId })).code, "NotFound");
  const { url } = await ask("RunJob", job("sandbox_port", { port: 8000 }));
  await ask("ClosePort", { port: 8000 });
  expectProblem(await visit(url), 404, "not_found");
});

test("Chromium loads a page from the session, and its WebSocket echoes until the end", { skip: noBrowser }, async (t) => {
  await serveSite();
  const url = new URL(await openPort());
  const page = await openPage(t, [url.origin]);
  await page.getByText("echoed hello").waitFor();
  const connect = (host: string) =>
    page.evaluate((host) => new Promise((resolve) => Object.assign(new WebSocket(`ws://${host}/`), { onopen: () => resolve("open"), onerror: () => resolve("refused") })), host);

  assert.equal(await connect(url.host), "open");
  for (const secret of [session.id, "0".repeat(32)]) assert.equal(await connect(`8000-${secret}.localhost:${url.port}`), "refused");
  await session.stop();
  await page.waitForFunction("socket.readyState === WebSocket.CLOSED");
  assert.equal(await connect(url.host), "refused");
  expectProblem(await visit(url), 410, "session_stopped");
});

test("a port passes requests on under a name of its own, and shows in later receipts", async () => {
  await serveSite();
  const wallet = await stack.wallet();
  const receiptOfCommand = async () => stack.verify({ command: "true" }, await session.exec("true"), "sandbox_exec");
  assert.ok(!(await receiptOfCommand()).ports);
  const opened = await session.as(await wallet.stockClient(stack.http)).post("/ports", { port: 8000 });
  expectResult(opened, { sessionId: session.id, port: 8000, public: false, url: /^http:\/\/8000-[0-9a-z]{25,}\.localhost:\d+\/?$/ });
  await stack.verify({ port: 8000 }, opened, "sandbox_port");
  await expectCharges(wallet, 1);
  expectFields(await receiptOfCommand(), { ports: true, network: true });
  const url = new URL(String(opened.json.url));
  stack.secrets.add(url.hostname.slice("8000-".length, -".localhost".length));

  const echoed = await visit(new URL("/echo?a=%20b", url), { method: "PATCH", headers: { "X-Outside": "yes" }, body: "sent" });
  assert.deepEqual([echoed.status, echoed.headers.get("x-inside")], [201, "yes"]);
  expectFields(echoed.json, { method: "PATCH", url: "/echo?a=%20b", body: "sent" });
  expectFields(echoed.json.headers, { "x-outside": "yes" });
  assert.match((await visit(new URL("/readyz", url))).text, /Inside/, "our routes are not on its origin");
  expectProblem(await visit(url.href.replace("8000-", "8001-")), 404, "not_found");
  const byId = `http://8000-${session.id}.localhost:${url.port}/`;
  expectProblem(await visit(byId), 404, "not_found");

  await session.pause();
  expectProblem(await visit(url), 409, "session_paused");
  await session.resume();
  assert.equal(new URL(await openPort({ public: true })).href, byId);
  for (const each of [url, byId]) assert.match((await visit(each)).text, /Inside/);
  ok(await session.send("DELETE", "/ports/8000"));
  for (const each of [url, byId]) expectProblem(await visit(each), 404, "not_found");
  expectProblem(await visit(await openPort({ port: 8001 })), 502, "port_unreachable");
  for (const port of [0, 65_536]) expectProblem(await session.post("/ports", { port }), 400, "invalid_request");
});

test("a port carries only so much, until it is opened again", async () => {
  await serveSite();
  const large = new URL("/large", await openPort());
  assert.equal((await visit(large)).text.length, 600 << 10);
  // This one may be cut off.
  await visit(large).catch(() => undefined);
  expectProblem(await visit(large), 429, "session_busy");
  assert.equal((await visit(new URL("/large", await openPort()))).text.length, 600 << 10);
});

test("input, cells and ports obey the policy, the key and the operator", onlyOnce, async () => {
  const sandbox_exec = { deny_if: [{ conditions: [{ path: "args.command", op: "contains", value: "rm " }] }] };
  const policyWith = (tools: object) => stack.file("policy.json", { version: "1", default: "allow", tools: { sandbox_exec, ...tools } });
  const key = await createKey(stack, randomUUID(), "--policy", policyWith({}), "--network", "off");
  const guarded = await Session.start(stack, key.client);
  const tries = async (own: Session, command: string) => [
    await own.post(`${command}/input`, { text: "x" }),
    await own.cell("1", { language: "javascript" }),
    await own.post("/ports", { port: 8000 }),
  ];
  const [theirs, ours] = [await guarded.spawn("cat", { interactive: true }), await session.spawn("cat", { interactive: true })];

  const [input, cell, port] = await tries(guarded, theirs);
  expectProblem(input, 403, "denied", /sandbox_input/);
  expectProblem(cell, 403, "denied", /sandbox_code/);
  expectProblem(port, 403, "denied", /network/);
  await administer(stack, "keys", "set-policy", key.id, policyWith({ sandbox_input: {}, sandbox_code: {} }));
  assert.deepEqual((await tries(guarded, theirs)).map(({ status }) => status), [200, 200, 403]);
  await guarded.stop();

  const sandbox_port = { deny_if: [{ conditions: [{ path: "args.public", op: "eq", value: true }] }] };
  const discreet = await Session.start(stack, (await createKey(stack, randomUUID(), "--policy", policyWith({ sandbox_port }))).client);
  expectProblem(await discreet.post("/ports", { port: 8000, public: true }), 403, "denied");
  expectResult(await discreet.post("/ports", { port: 8000 }));
  await discreet.stop();

  await administer(stack, "pause", "sandbox_exec");
  const stopped = await tries(session, ours).finally(() => administer(stack, "resume", "sandbox_exec"));
  for (const reply of stopped) expectProblem(reply, 503, "paused");
});
