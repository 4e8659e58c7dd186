// E2B's SDKs, unmodified, with only their three variables set.

import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { after, beforeEach, test } from "node:test";

import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import { Manifest } from "@openai/agents/sandbox";
import { E2BSandboxClient } from "@openai/agents-extensions/sandbox/e2b";
import { Sandbox, Template, Volume } from "e2b";
import { Sandbox as OlderSandbox } from "e2b-2.45";

import { callStream, headersOf, useCredit, useE2b } from "./harness/e2b.ts";
import { atOnce, expectFields, expectProblem, useStack, waitFor } from "./harness/index.ts";
import { administer, createKey, withTimeLeft } from "./harness/policies.ts";
import { siteSource, visit } from "./harness/port-visits.ts";
import { launcher, startOnceBuilt } from "./harness/sessions.ts";

const site = createServer((_, response) => response.end("outside"));
await once(site.listen(0, "127.0.0.2"), "listening");
after(() => site.close().closeAllConnections());
const siteHost = `127.0.0.2:${(site.address() as AddressInfo).port}`;

const stack = await useStack({
  plain: true,
  config: { local: { first_call: false }, executor: { launcher, network: [siteHost] } },
});
useE2b(stack);
// So that each kind of key meets every test, under one launcher or the other.
if (launcher !== "namespaces") beforeEach(() => useCredit(stack, 100));
const onlyOnce = { skip: launcher !== "namespaces" && "the launcher plays no part in it" };

const print = async (sandbox: Sandbox, command: string) => (await sandbox.commands.run(command)).stdout;
const secondsLeft = async (sandbox: Sandbox) => ((await sandbox.getInfo()).endAt.getTime() - Date.now()) / 1000;
const operationsIn = async ({ sandboxId }: Sandbox) => {
  const { jobs } = await administer(stack, "jobs", "--session", sandboxId);
  return (jobs as { operation: string }[]).map(({ operation }) => operation).reverse();
};

async function serveSite(sandbox: Sandbox): Promise<string> {
  await sandbox.files.write("site.js", siteSource);
  const server = await sandbox.commands.run("node site.js", { background: true, timeoutMs: 0 });
  await waitFor("the site", () => server.stdout.includes("listening"));
  await server.disconnect();
  return `http://${sandbox.getHost(8000)}`;
}

for (const kind of ["an internal key", "a credit key"]) {
  test(`with ${kind}, each command, cell, port and snapshot is a job of that key's`, async () => {
    Object.assign(process.env, stack.about.e2b);
    const credit = kind === "a credit key" ? await useCredit(stack, 100) : undefined;
    const sandbox = await Interpreter.create("base", { envs: { WHO: "all" } });

    // The same command twice is two jobs.
    for (const count of [1, 2]) assert.equal(await print(sandbox, "echo $WHO >> seen; wc -l < seen"), `${count}\n`);
    for (const text of ["1", "2"]) assert.equal((await sandbox.runCode("n = globals().get('n', 0) + 1; n")).text, text);
    assert.equal(await sandbox.files.read("/home/user/seen"), "all\nall\n");
    const url = await serveSite(sandbox);
    const headers = { "E2B-Traffic-Access-Token": String(sandbox.trafficAccessToken) };
    assert.equal((await visit(url.replace("8000", "8001"), { headers })).status, 502);
    for (const { status } of await atOnce(3, () => visit(`${url}/echo`, { headers }))) assert.equal(status, 201);
    const [fork] = await sandbox.fork();
    assert.ok(fork instanceof Sandbox);
    assert.equal(await print(fork, "cat seen; echo $WHO"), "all\nall\nall\n");
    assert.ok(await sandbox.pause());
    await sandbox.connect();
    assert.equal((await sandbox.runCode("n")).text, "2");

    assert.deepEqual(
      (await operationsIn(sandbox)).map((name) => name.replace("sandbox_", "")),
      ["start", "exec", "exec", "code", "code", "exec", "port", "snapshot", "code"],
    );
    if (credit) assert.equal(await credit.spentCents(), 5 + 8 + 5 + 1);
  });
}

test("a command has its folder, variables, streams and exit code, and loses no output", async () => {
  const sandbox = await Sandbox.create();
  await sandbox.files.write(".profile", "export FROM=profile");
  const ran = await sandbox.commands.run("pwd; echo $A $FROM >&2", { cwd: "/tmp", envs: { A: "é" } });
  expectFields(ran, { stdout: "/tmp\n", stderr: "é profile\n", exitCode: 0 });
  await assert.rejects(sandbox.commands.run("echo no >&2; exit 3"), { name: "CommandExitError", exitCode: 3, stderr: "no\n" });
  await assert.rejects(sandbox.commands.run("sleep 300", { timeoutMs: 1000 }), { name: "TimeoutError" });

  // cat enlarges its pipe, and so exits long before all has been read.
  const { stdout, stderr } = await sandbox.commands.run("seq 300000 | tee /dev/stderr | cat");
  const expected = Array.from({ length: 300_000 }, (_, index) => `${index + 1}\n`).join("");
  assert.ok(stdout === expected && stderr === expected, `${stdout.length} and ${stderr.length} bytes`);
});

test("a command may be longer than the kernel's limit on one argument", async () => {
  const sandbox = await Sandbox.create();
  assert.equal(await print(sandbox, `printf %s ${"x".repeat(200_000)} | wc -c`), "200000\n");
});

test("a create that is repeated with its idempotency key gives the same sandbox, for one charge", onlyOnce, async () => {
  const credit = await useCredit(stack, 50);
  const create = () => Sandbox.create({ idempotencyKey: "the-same-create" });
  const [first, again] = [await create(), await create()];
  assert.equal(again.sandboxId, first.sandboxId);
  assert.deepEqual([await first.isRunning(), await again.isRunning()], [true, true]);
  assert.equal(await credit.spentCents(), 5);
});

test("a command in the background is listed, typed into, reconnected to and killed", async () => {
  const sandbox = await Sandbox.create();
  const cat = await sandbox.commands.run("cat", { background: true, stdin: true });
  expectFields((await sandbox.commands.list())[0], { pid: cat.pid, args: ["-l", "-c", "cat"], cwd: "/home/user" });
  await cat.sendStdin("first ");
  await waitFor("the echo", () => cat.stdout === "first ");
  await cat.disconnect();

  const again = await (await Sandbox.connect(sandbox.sandboxId)).commands.connect(cat.pid);
  const input = sandbox.commands.streamInput(cat.pid);
  await input.send("second ");
  await waitFor("the streamed input", () => again.stdout === "second ");
  await input.close();
  await again.sendStdin("x".repeat(2 << 20));
  await again.closeStdin();
  assert.equal((await again.wait()).stdout?.length, 7 + (2 << 20));

  const sleeper = await sandbox.commands.run("trap '' TERM; sleep 300", { background: true });
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), { exitCode: 137 });
  assert.equal(await sandbox.commands.kill(sleeper.pid), false);
  assert.deepEqual(await sandbox.commands.list(), []);

  const doomed = await sandbox.commands.run("sleep 300", { background: true });
  await sandbox.kill();
  await assert.rejects(doomed.wait(), /sandbox was killed/);
});

test("a terminal takes keys and a new size, and Ctrl-C is no input", async () => {
  const sandbox = await Sandbox.create();
  let screen = "";
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData: (bytes) => void (screen += Buffer.from(bytes).toString()) });
  await sandbox.pty.resize(terminal.pid, { cols: 100, rows: 30 });
  const type = (keys: string) => sandbox.pty.sendInput(terminal.pid, Buffer.from(keys));
  await type("(trap '' INT; stty size; head -n1 | od -An -tx1 | sed 's/^/read:/'); exit\n");
  await waitFor("the size", () => screen.includes("30 100\r\n"));
  await type("\x03ab\n");
  await terminal.wait();
  assert.match(screen, /read: 61 62 0a/);
});

test("files are written in every form, read, described, listed, moved and removed", async () => {
  const sandbox = await Sandbox.create();
  const { files } = sandbox;
  const large = randomBytes(3 << 20);
  const digest = createHash("sha256").update(large).digest("hex");
  expectFields(await files.write("a/50% +é.txt", "one"), { name: "50% +é.txt", path: "/home/user/a/50% +é.txt" });
  await files.write([{ path: "a/b/form", data: new Blob([large]) }, { path: "/tmp/empty", data: "" }]);
  await files.write("a/b/stream", new Blob([large]).stream());
  await files.write("a/b/gzip", new Blob([large]), { gzip: true });
  assert.equal(await print(sandbox, "sha256sum a/b/* | cut -c1-64 | uniq -c | xargs; ln -s b/form a/link"), `3 ${digest}\n`);
  assert.ok(large.equals(await files.read("a/../a/link", { format: "bytes" })));
  assert.equal(await files.read("/tmp/empty"), "");

  const info = await files.getInfo("a/50% +é.txt");
  expectFields(info, { type: "file", size: 3, mode: 0o644, permissions: "-rw-r--r--", owner: "user" });
  assert.ok(Math.abs(Date.now() - Number(info.modifiedTime)) < 3_600_000);
  expectFields(await files.getInfo("a/link"), { type: "symlink", symlinkTarget: "/home/user/a/b/form" });
  const listed = await files.list("a", { depth: 2 });
  assert.deepEqual(listed.map(({ name }) => name), ["50% +é.txt", "b", "form", "gzip", "stream", "link"]);
  await print(sandbox, "mkdir many && cd many && touch $(seq 2500)");
  assert.equal((await files.list("many")).length, 2500);

  assert.deepEqual([await files.makeDir("c/d"), await files.makeDir("c/d"), await files.makeDir("/workspace")], [true, false, false]);
  expectFields(await files.rename("a/50% +é.txt", "c/e/moved"), { path: "/home/user/c/e/moved", size: 3 });
  // To another file system.
  expectFields(await files.rename("c", "/tmp/c"), { type: "dir" });
  assert.deepEqual([await files.read("/tmp/c/e/moved"), await files.exists("c")], ["one", false]);
  await print(sandbox, "head -c 254M /dev/zero > /tmp/filler");
  await assert.rejects(files.write("/tmp/more", new Blob([large])), { name: "NotEnoughSpaceError" });
  await files.remove("a");
  await files.remove("a");
  await assert.rejects(files.read("a/link"), { name: "FileNotFoundError" });
  await assert.rejects(files.rename("a", "b"), { name: "FileNotFoundError" });
  await assert.rejects(files.read("/etc/passwd"), /\/workspace, \/home\/user or \/tmp/);
});

test("a folder is watched, by a stream and by polling", async () => {
  const sandbox = await Sandbox.create();
  await sandbox.files.makeDir("seen/old");
  const streamed: string[] = [];
  const watch = await sandbox.files.watchDir("seen", ({ type, name }) => void streamed.push(`${type} ${name}`), { recursive: true });
  // As the synchronous Python SDK does.
  const call = async (method: string, message: object) => stack.http.with(headersOf(sandbox)).post(`/filesystem.Filesystem/${method}`, message);
  const watcher = (await call("CreateWatcher", { path: "seen" })).json;

  await sandbox.files.write("seen/old/a", "1");
  await print(sandbox, "cd seen; mkdir -p new/deep; echo 1 > new/deep/b; mv old/a a; chmod 600 a; rm a");
  const expected = ["write old/a", "create new", "write new/deep/b", "rename old/a", "create a", "chmod a", "remove a"];
  await waitFor("every event", () => expected.every((event) => streamed.includes(event)));
  await watch.stop();
  const polled: { name: string; type: string }[] = [];
  await waitFor("the removal", async () => {
    polled.push(...((await call("GetWatcherEvents", watcher)).json.events as typeof polled));
    return polled.at(-1)?.type === "EVENT_TYPE_REMOVE";
  });
  assert.deepEqual([...new Set(polled.map(({ name }) => name))], ["new", "a"]);
  await call("RemoveWatcher", watcher);
  expectFields((await call("GetWatcherEvents", watcher)).json, { code: "not_found" });
  await assert.rejects(sandbox.files.watchDir("absent", () => undefined), { name: "FileNotFoundError" });
});

test("cells run in each language, with their own variables, errors and pictures", async () => {
  const sandbox = await Interpreter.create("base", { envs: { WHO: "all" } });
  const printers = {
    python: "import os; print(os.getcwd(), os.environ['WHO'])",
    js: "import { cwd } from 'node:process'\nconsole.log(cwd(), process.env.WHO)",
    ts: "const who: string = process.env.WHO!; console.log(process.cwd(), who)",
    bash: "echo $PWD $WHO",
  };
  for (const [language, code] of Object.entries(printers)) {
    assert.deepEqual((await sandbox.runCode(code, { language, envs: { WHO: "it's one" } })).logs, { stdout: ["/home/user it's one\n"], stderr: [] }, language);
    assert.deepEqual((await sandbox.runCode(code, { language })).logs.stdout, ["/home/user all\n"], language);
  }
  expectFields((await sandbox.runCode("cd /tmp; x=5; false", { language: "bash" })).error, { name: "ExitStatus", value: "1" });
  assert.deepEqual((await sandbox.runCode("echo $PWD $x", { language: "bash" })).logs.stdout, ["/tmp 5\n"]);

  const picture = await sandbox.runCode("from IPython.display import Image\ndisplay(Image(b'\\x89PNG\\r\\n\\x1a\\n', format='png'))\n'done'");
  expectFields(picture.results[0], { png: "iVBORw0KGgo=", isMainResult: false });
  expectFields(picture, { text: "done", executionCount: 3 });
  expectFields((await sandbox.runCode("1 / 0")).error, { name: "ZeroDivisionError", traceback: /1 \/ 0/ });
});

test("a context keeps its variables apart, takes cells in turn, and outlives a hang-up", async () => {
  const sandbox = await Interpreter.create("base");
  const context = await sandbox.createCodeContext({ cwd: "/tmp" });
  assert.deepEqual((await sandbox.listCodeContexts()).at(-1), { id: context.id, language: "python", cwd: "/tmp" });
  assert.equal((await sandbox.runCode("import os; x = []; os.getcwd()", { context })).text, "/tmp");
  assert.equal((await sandbox.runCode("x")).error?.name, "NameError");
  await atOnce(3, () => sandbox.runCode("x.append(1)", { context }));

  // As the SDK does at its timeout, but only once the cell has said that it runs.
  for (const cell of [{ context_id: context.id, code: "print('begun')\nwhile True: pass" }, { language: "bash", code: "y=kept; echo begun; while :; do :; done" }]) {
    const { body } = await fetch(`${stack.about.gatewayUrl}/execute`, { method: "POST", headers: headersOf(sandbox), body: JSON.stringify(cell) });
    const reader = (body ?? assert.fail()).pipeThrough(new TextDecoderStream()).getReader();
    assert.match(String((await reader.read()).value), /begun/);
    await reader.cancel();
  }
  assert.equal((await sandbox.runCode("len(x)", { context })).text, "3");
  assert.deepEqual((await sandbox.runCode("echo $y", { language: "bash" })).logs.stdout, ["kept\n"]);

  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.runCode("x", { context })).error?.name, "NameError");
  await sandbox.removeCodeContext(context);
  await assert.rejects(sandbox.runCode("1", { context }), { name: "NotFoundError" });
});

const skip = !process.env.TOLLBOX_TEST_LONG && "it builds the data image: set TOLLBOX_TEST_LONG";
test("the interpreter's own template gives a table's data and a figure's chart", { skip }, async () => {
  await (await startOnceBuilt(stack, { image: "data" })).stop();
  const sandbox = await Interpreter.create();
  const table = await sandbox.runCode("import pandas as pd; table = pd.DataFrame({'n': [1, 2]}, index=['a', 'b']); table");
  assert.deepEqual(table.results[0]?.data, { n: [1, 2] });
  const [figure] = (await sandbox.runCode("import matplotlib.pyplot as plt; plt.bar(table.index, table.n, label='n'); plt.show()")).results;
  assert.match(String(figure?.png), /^iVBOR/);
  expectFields(figure?.chart, { type: "bar", elements: [{ label: "a", value: 1, group: "n" }, { label: "b", value: 2, group: "n" }] });
});

test("a pause keeps processes and the token, unless only files are asked for", async () => {
  const sandbox = await Sandbox.create();
  const { pid } = await sandbox.commands.run("echo kept > note; sleep 300", { background: true, timeoutMs: 0 });
  await waitFor("the note", () => sandbox.files.exists("note"));
  assert.deepEqual([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()], [true, false, false]);
  await assert.rejects(print(sandbox, "true"), /is paused/);
  // More often than a session keeps its ordinary tokens.
  for (let count = 0; count < 33; count++) await Sandbox.connect(sandbox.sandboxId);
  assert.deepEqual((await sandbox.commands.list()).map((command) => command.pid), [pid]);

  await sandbox.pause({ keepMemory: false });
  await sandbox.connect();
  assert.deepEqual([await sandbox.commands.list(), await sandbox.files.read("note")], [[], "kept\n"]);
});

test("allowInternetAccess: false holds, after a pause and in a fork too", async () => {
  const fetchSite = `curl -fsS http://${siteHost}`;
  assert.equal(await print(await Sandbox.create(), fetchSite), "outside");
  const sandbox = await Sandbox.create({ allowInternetAccess: false });
  await sandbox.pause({ keepMemory: false });
  await sandbox.connect();
  for (const one of [sandbox, ...(await sandbox.fork())]) {
    assert.ok(one instanceof Sandbox);
    await assert.rejects(print(one, fetchSite), { name: "CommandExitError", stderr: /network/ });
  }
});

test("sandboxes and snapshots are listed by page and filter, and a snapshot is a template", async () => {
  const metadata = { "a b&c": "50% = é+" };
  const [first, second] = [await Sandbox.create({ metadata }), await Sandbox.create("default", { metadata })];
  await first.files.write("note", "kept");
  const { snapshotId } = await first.createSnapshot({ name: "prepared" });
  const third = await Sandbox.create("prepared");
  assert.equal(await third.files.read("note"), "kept");
  await second.pause();

  const idsOf = async (pages: ReturnType<typeof Sandbox.list>) => (await pages.nextItems()).map(({ sandboxId }) => sandboxId);
  const pages = Sandbox.list({ limit: 1, query: { metadata } });
  assert.deepEqual([await idsOf(pages), await idsOf(pages), pages.hasNext], [[second.sandboxId], [first.sandboxId], false]);
  assert.deepEqual(await idsOf(Sandbox.list({ order: "asc", query: { state: ["running"], template: "base" } })), [first.sandboxId, third.sandboxId]);
  expectFields(await second.getInfo(), { state: "paused", templateId: "default", memoryMB: 512, metadata });
  assert.deepEqual(await first.listSnapshots().nextItems(), [{ snapshotId, names: ["prepared"] }]);
  assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false]);
  await assert.rejects(Sandbox.create(snapshotId), /There is no template/);
  assert.deepEqual([await third.kill(), await third.kill(), await third.isRunning()], [true, false, false]);
  await assert.rejects(third.getInfo(), { name: "SandboxNotFoundError" });
});

test("a new timeout buys only the time that is not yet paid for", async () => {
  const credit = await useCredit(stack, 100);
  const sandbox = await Sandbox.create();
  assert.ok((await secondsLeft(sandbox)) <= 300);
  for (const seconds of [500, 120, 600]) await sandbox.setTimeout(seconds * 1000);
  await sandbox.connect({ timeoutMs: 1000 });
  assert.ok((await secondsLeft(sandbox)) > 500);
  assert.equal(await credit.spentCents(), 5);

  await atOnce(3, () => sandbox.setTimeout(2_000_000));
  assert.ok((await secondsLeft(sandbox)) > 1900);
  assert.equal(await credit.spentCents(), 15);

  const lasting = await Sandbox.create({ timeoutMs: 86_400_000, apiKey: stack.about.internalApiKey });
  await waitFor("some of its day to pass", async () => (await secondsLeft(lasting)) < 86_398);
  await lasting.setTimeout(86_400_000);
  assert.deepEqual(await operationsIn(lasting), ["sandbox_start"]);
  await lasting.kill();

  // Its processes end with its timeout, however much more is paid for.
  const sleeper = await sandbox.commands.run("sleep 300", { background: true, timeoutMs: 0 });
  await sandbox.setTimeout(1000);
  await assert.rejects(sleeper.wait(), /sandbox was killed/);
});

test("a sandbox pauses at its timeout, and resumes on a request if it was made to", async () => {
  const sandbox = await Sandbox.create({ lifecycle: { onTimeout: "pause", autoResume: true } });
  await sandbox.files.write("note", "kept");
  await sandbox.setTimeout(1000);
  await waitFor("the pause", async () => (await sandbox.getInfo()).state === "paused");
  assert.equal(await print(sandbox, "cat note"), "kept");
  assert.ok((await secondsLeft(sandbox)) > 200);
});

test("an empty balance, a denial, a limit and a revoked key are readable errors", async () => {
  const credit = await useCredit(stack, 10);
  const poor = await Interpreter.create("base");
  for (let count = 0; count < 5; count++) await print(poor, "true");
  for (const buy of [() => print(poor, "true"), () => poor.runCode("1"), () => poor.setTimeout(3_600_000), () => Sandbox.create()]) {
    await assert.rejects(buy(), /\$0\.00 of credit left/);
  }
  assert.equal(await credit.spentCents(), 10);

  const rule = (path: string, value: string) => ({ deny_if: [{ conditions: [{ path, op: "regex", value }], on_deny: `No ${value}.` }] });
  const tools = {
    exec: rule("args.command", "^rm "),
    sandbox_code: { limits: [{ counter: "cells", window: "day", max: 3 }] },
    sandbox_read_file: rule("args.path", "secret"),
    sandbox_write_file: rule("args.path", "locked"),
  };
  const policy = stack.file("e2b-policy.json", { version: "1", default: "allow", tools });
  const { id, key } = await createKey(stack, "ruled", "--policy", policy);
  const ruled = await Interpreter.create("base", { apiKey: key });
  assert.equal(await print(ruled, "echo rm x | tee secret"), "rm x\n");
  await assert.rejects(print(ruled, "rm x"), /No \^rm/);
  await withTimeLeft(86_400, 50);
  // Those that wait for their turn count once.
  await atOnce(3, () => ruled.runCode("sleep 0.2", { language: "bash" }));
  await assert.rejects(ruled.runCode("1"), /limit/);
  for (const read of [() => ruled.files.read("secret"), () => ruled.files.rename("secret", "plain")]) await assert.rejects(read(), /No secret/);
  await print(ruled, "mkdir folder; touch plain");
  await assert.rejects(ruled.files.rename("plain", "locked"), /No locked/);
  // No rule on paths can see what a folder holds.
  await assert.rejects(ruled.files.rename("folder", "moved"), /permission_denied/);
  await assert.rejects(ruled.files.watchDir("folder", () => undefined, { recursive: true }), /permission_denied/);

  await administer(stack, "keys", "revoke", id);
  assert.equal(await ruled.isRunning(), false);
  await assert.rejects(print(ruled, "true"), /lost its key/);
  await assert.rejects(Sandbox.create({ apiKey: key }), { name: "AuthenticationError" });
});

test("what cannot be honoured is refused by name, and costs nothing", onlyOnce, async () => {
  const credit = await useCredit(stack, 10);
  const sandbox = await Interpreter.create("base");
  const refusals: [RegExp, () => Promise<unknown>][] = [
    [/the user "root"/, () => sandbox.commands.run("id", { user: "root" })],
    [/the user "root"/, () => sandbox.files.write("a", "", { user: "root" })],
    [/the user "root"/, () => sandbox.files.list(".", { user: "root" })],
    [/volumes/, () => Sandbox.create({ volumeMounts: { "/data": "mine" } })],
    [/volumes/, () => Volume.create("mine")],
    [/template builds/, () => Template.build(Template().fromBaseImage(), "mine")],
    [/network\.allowOut/, () => Sandbox.create({ network: { allowOut: ["127.0.0.3"] } })],
    [/network\.allowPublicTraffic/, () => Sandbox.create({ network: { allowPublicTraffic: true } })],
    [/sandbox's network/, () => sandbox.updateNetwork({ allowInternetAccess: false })],
    [/the mcp option/, () => Sandbox.create("base", { mcp: {} })],
    [/sandbox metrics/, () => sandbox.getMetrics()],
    [/snapshots of memory/, () => sandbox.createSnapshot({ mode: "full" })],
    [/cells in \W+r\W/, () => sandbox.runCode("1", { language: "r" })],
    [/signed URLs/, async () => assert.fail(await (await fetch(await sandbox.downloadUrl("a"))).text())],
  ];
  for (const [named, ask] of refusals) await assert.rejects(ask(), named);
  assert.equal(await credit.spentCents(), 5);
});

test("a sandbox's id alone opens nothing, and no token passes for another kind", onlyOnce, async () => {
  const [sandbox, other] = [await Sandbox.create(), await Sandbox.create()];
  const id = sandbox.sandboxId;
  const url = await serveSite(sandbox);
  const [access, traffic] = [String(headersOf(sandbox)["X-Access-Token"]), String(sandbox.trafficAccessToken)];
  assert.equal((await visit(url, { headers: { "E2B-Traffic-Access-Token": traffic } })).status, 200);
  const plain = (await stack.internal.post("/sessions", {})).json;

  const calls = ["List", "SendInput", "CloseStdin", "SendSignal", "Update"].map((name) => `POST /process.Process/${name}`);
  const fileCalls = ["Stat", "MakeDir", "Move", "Remove", "ListDir", "CreateWatcher", "GetWatcherEvents", "RemoveWatcher"];
  const inSandbox = [
    ...calls,
    ...fileCalls.map((name) => `POST /filesystem.Filesystem/${name}`),
    ...["GET /health", "GET /files?path=site.js", "POST /files?path=a", "POST /execute"],
    ...["GET /contexts", "POST /contexts", "DELETE /contexts/python", "POST /contexts/python/restart"],
  ];
  const statusOf = async (route: string, headers: Record<string, string>) => {
    const [method, path] = route.split(" ");
    return (await fetch(stack.about.gatewayUrl + path, { method, headers })).status;
  };
  const wrongs: Record<string, string>[] = [
    { "E2b-Sandbox-Id": id },
    { "E2b-Sandbox-Id": id, "X-Access-Token": traffic, "E2B-Traffic-Access-Token": access },
    { ...headersOf(other), "E2b-Sandbox-Id": id, "E2B-Traffic-Access-Token": String(other.trafficAccessToken) },
    { "E2b-Sandbox-Id": String(plain.sessionId), "X-Access-Token": String(plain.sessionToken), "E2B-Traffic-Access-Token": String(plain.sessionToken) },
  ];
  for (const headers of wrongs) {
    for (const route of inSandbox) assert.equal(await statusOf(route, headers), 401, route);
    for (const path of ["process.Process/Start", "process.Process/Connect", "process.Process/StreamInput", "filesystem.Filesystem/WatchDir"]) {
      assert.match(JSON.stringify(await callStream(stack, `/${path}`, headers, {})), /^\[{"error":{"code":"unauthenticated"/);
    }
    expectProblem(await visit(url, { headers }), 404, "not_found");
  }
  const stranger = { "X-API-Key": (await createKey(stack, "stranger")).key };
  const actions = ["connect", "resume", "timeout", "pause", "snapshots", "fork"].map((name) => `POST /sandboxes/${id}/${name}`);
  for (const route of [`GET /sandboxes/${id}`, `DELETE /sandboxes/${id}`, `POST /v2/sandboxes/${id}/connect`, ...actions]) {
    assert.deepEqual([await statusOf(route, headersOf(sandbox)), await statusOf(route, stranger)], [401, 404], route);
  }
  expectProblem(await stack.http.with({ "X-Session-Token": access }).get(`/sessions/${id}`), 404, "not_found");
});

test("an older SDK works, with the routes that have no /v2 and a key spelt e2b_", async () => {
  assert.match(String(process.env.E2B_API_KEY), /^e2b_[0-9a-f]+$/);
  const sandbox = await OlderSandbox.create({ timeoutMs: 600_000 });
  await sandbox.files.write("note", "old");
  await sandbox.pause();
  const again = await OlderSandbox.connect(sandbox.sandboxId);
  assert.equal((await again.commands.run("cat note")).stdout, "old");
  assert.equal((await OlderSandbox.list().nextItems()).length, 1);
  assert.equal(await sandbox.kill(), true);
});

test("the sandbox client of OpenAI's Agents SDK creates, writes, runs and closes", async () => {
  const manifest = new Manifest({ entries: { "src/hello.py": { type: "file", content: "print(6 * 7)" } } });
  const session = await new E2BSandboxClient().create(manifest);
  assert.match(await session.execCommand({ cmd: "pwd && python3 src/hello.py" }), /\/workspace\n42/);
  await session.close();
  assert.deepEqual(await Sandbox.list().nextItems(), []);
});

// It cannot be installed here, so these are written from its source.
test("the requests that Python's SDK sends in its own way get the replies that it insists on", onlyOnce, async () => {
  const api = stack.internal.with({ publisher: "e2b" });
  const has = (json: unknown, names: string) => assert.deepEqual(names.split(" ").filter((name) => !(name in (json as object))), []);
  const body = { templateID: "base", timeout: 300, autoPause: false, secure: true, allow_internet_access: true, metadata: { "a b": "c d" }, envVars: {} };
  const created = await api.post("/sandboxes", body);
  has(created.json, "templateID sandboxID clientID envdVersion");
  const path = `/sandboxes/${String(created.json.sandboxID)}`;
  const details = "templateID sandboxID clientID startedAt endAt cpuCount memoryMB diskSizeMB state envdVersion";
  has((await api.get(path)).json, details);
  has((await api.get("/v2/sandboxes?metadata=a%2520b%3Dc%2520d&state=running&state=paused&startedAfter=2020-01-01T00%3A00%3A00%2B00%3A00")).json[0], details);
  const statuses = [created.status];
  for (const action of ["timeout", "pause", "connect", "connect", "snapshots", "fork"]) statuses.push((await api.post(`${path}/${action}`, { timeout: 300 })).status);
  assert.deepEqual(statuses, [201, 204, 204, 201, 200, 201, 201]);
  has((await api.get("/snapshots")).json[0], "snapshotID names");

  const headers = { "E2b-Sandbox-Id": String(created.json.sandboxID), "X-Access-Token": String(created.json.envdAccessToken) };
  // httpx writes a space as +, and names even a single file's path twice.
  const form = new FormData();
  form.append("file", new Blob(["text"]), "a b/c.txt");
  const stored = await fetch(`${stack.about.gatewayUrl}/files?path=a+b%2Fc.txt&username=user`, { method: "POST", headers, body: form });
  assert.deepEqual(await stored.json(), [{ name: "c.txt", type: "file", path: "/home/user/a b/c.txt" }]);
  const process = { cmd: "/bin/bash", args: ["-l", "-c", "cat 'a b/c.txt'"] };
  const events = await callStream(stack, "/process.Process/Start", { ...headers, Authorization: `Basic ${btoa("user:")}` }, { process, stdin: false });
  assert.deepEqual(events.slice(1), [{ event: { data: { stdout: btoa("text") } } }, { event: { end: { exitCode: 0, exited: true, status: "exit status 0" } } }, {}]);

  // What is absent is sent as null, and each line's members are read with no default.
  const cell = await fetch(`${stack.about.gatewayUrl}/execute`, { method: "POST", headers, body: JSON.stringify({ code: "print(1); 1 / 0", context_id: null, language: null, env_vars: null }) });
  const lines = (await cell.text()).trim().split("\n").map((line) => JSON.parse(line) as { type: string });
  const required = { stdout: "text timestamp", number_of_executions: "execution_count", error: "name value traceback" };
  for (const [type, names] of Object.entries(required)) has(lines.find((line) => line.type === type), names);
});

test("sandboxes and their tokens outlive a restart, and the operator may allow public ports", onlyOnce, async () => {
  const earlier = await Sandbox.create();
  await earlier.files.write("note", "kept");
  await stack.restart({ gateway: { e2b: { public_ports: true } } });
  Object.assign(process.env, stack.about.e2b);
  assert.equal((await stack.http.with(headersOf(earlier)).get("/files?path=note")).text, "kept");

  const guarded = await Sandbox.create({ network: { allowPublicTraffic: false } });
  const sandboxes = [await Sandbox.create(), guarded, await Sandbox.connect(earlier.sandboxId)];
  const visits = await Promise.all(sandboxes.map(async (sandbox) => visit(await serveSite(sandbox))));
  assert.deepEqual(visits.map(({ status }) => status), [200, 404, 404]);
});
