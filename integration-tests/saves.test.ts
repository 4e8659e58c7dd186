// A session's files through pauses, restarts, crashes and forks, with a folder for the store.

import assert from "node:assert/strict";
import { createHash, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { sql } from "./harness/books.ts";
import {
  atOnce,
  type Client,
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  output,
  retrying,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { createKey } from "./harness/policies.ts";
import { objectsIn, plantTree, treeOf } from "./harness/saves.ts";
import { launcher, ok, openResponse, Session } from "./harness/sessions.ts";

const places = 4;
const stack = await useStack({
  plain: true,
  config: { local: { first_call: false }, iam: { sessions_per_caller: 8 }, executor: { launcher, sessions: places, memory_mib: 4096 } },
});
const long = process.env.TOLLBOX_TEST_LONG;
const start = (request = {}) => Session.start(stack, stack.internal, request);
const objects = () => objectsIn(join(stack.dataFolder, "store"));
const writtenBytes = () => stack.metric("gateway", "tollbox_gateway_store_written_bytes_total");
const msOf = (time: unknown) => Date.parse(String(time));
const answering = "while read -r line; do echo \"heard $line\"; done";

afterEach(async () => {
  assert.equal((await stack.cli("sessions", "kill", "--all")).exitCode, 0);
  await waitFor("the store to be empty", () => objects().length === 0);
});

test("a restart keeps the tree and the time that was left, with a pause and without", async () => {
  let [paused, open] = [await start({ env: { WHO: "me" }, metadata: { task: "7" } }), await start()];
  const [pausedTree, openTree] = await Promise.all([plantTree(paused), plantTree(open)]);
  const { secondsLeft, savedAt } = await paused.pause();
  await open.write("last", "words");
  const [{ expiresAt }, stopMs] = [await open.about(), Date.now()];

  await stack.restart();
  [paused, open] = [paused.as(stack.internal), open.as(stack.internal)];

  expectFields(await paused.about(), { state: "paused", secondsLeft, savedAt, metadata: { task: "7" } });
  expectProblem(await paused.exec("true"), 409, "session_paused");
  const resumeMs = Date.now();
  const resumed = await paused.resume();
  expectFields(resumed, { state: "active", savedAt, processesKept: false });
  const clockStartMs = msOf(resumed.expiresAt) - 1000 * (Number(secondsLeft) - 60);
  assert.ok(clockStartMs >= resumeMs - 2000 && clockStartMs <= Date.now() + 2000, "a resume costs a minute");

  const waiting = await open.about();
  expectFields(waiting, { state: "paused", pausedBy: "server" });
  assert.ok(Number(waiting.secondsLeft) <= (msOf(expiresAt) - stopMs) / 1000 + 1);
  const callMs = Date.now();
  const download = await open.open("/files/last");
  assert.equal(await download.text(), "words");
  assert.match(download.headers.get("tollbox-resumed") ?? "", new RegExp(String(waiting.savedAt)));
  const first = await open.exec("rm last; ls -A /tmp");
  expectResult(first, { stdout: "", resumed: { savedAt: waiting.savedAt, processesKept: false } });
  expectResult(await open.exec("true"), { resumed: undefined });
  const later = msOf((await open.about()).expiresAt);
  assert.ok(later > msOf(expiresAt) && later >= callMs + 1000 * (Number(waiting.secondsLeft) - 2), "our pause costs nothing");

  assert.deepEqual(await Promise.all([treeOf(paused), treeOf(open)]), [pausedTree, openTree]);
  assert.equal(await paused.run("echo $WHO; git -C project status --short"), "me\n");
});

test("after a crash the caller has the last write, or is told that it is gone", async () => {
  const wallet = await stack.wallet();
  const [quiet, busy, hasty] = [await start(), await start(), await start()];
  await Promise.all([quiet, busy, hasty].map((session) => session.write("note", "old")));
  // A save that began just before a write would move savedAt too, and lack the write.
  await waitFor("their saves", async () => !(await sql(stack, "SELECT 1 FROM iam.sessions WHERE unsaved AND NOT closed")));
  const { savedAt } = await quiet.about();
  assert.ok(savedAt);
  await busy.spawn("sleep 600");
  await hasty.write("note", "new");

  await stack.kill("executor");
  await stack.ready();

  expectResult(await retrying(() => quiet.exec("cat note")), { stdout: "old", resumed: { savedAt, processesKept: false } });

  const asked = await retrying(() => hasty.send("GET", "/files/note"));
  if (asked.status === 200) assert.equal(asked.text, "new");
  else expectProblem(asked, 409, "session_rolled_back");

  // Its files were saved, but a process could have changed them since.
  const told = await retrying(() => busy.send("GET", "/files/note"));
  expectProblem(told, 409, "session_rolled_back");
  const about = await busy.about();
  expectFields(about, { state: "paused", pausedBy: "crash" });
  expectFields(told.json, { cause: "executor_lost", savedAt: about.savedAt });
  const paying = busy.as(await wallet.stockClient(stack.http));
  for (const refused of [await paying.exec("true"), await paying.cell("1"), await busy.send("PUT", "/files/note", "x")]) {
    expectProblem(refused, 409, "session_rolled_back");
  }
  await expectCharges(wallet);
  const resumeMs = Date.now();
  const resumed = await busy.resume();
  expectFields(resumed, { processesKept: false });
  assert.ok(msOf(resumed.expiresAt) >= resumeMs + 1000 * (Number(about.secondsLeft) - 2), "it costs nothing");
  assert.equal(await busy.read("note"), "old");
  assert.deepEqual((await stack.entries()).filter(({ kind }) => kind === "refund"), []);
});

test("15 seconds after a write, it is saved", { skip: !long && "it depends on speed: set TOLLBOX_TEST_LONG" }, async () => {
  const session = await start();
  await session.run("echo kept > note");
  await sleep(15_000);
  await stack.kill("executor");
  expectResult(await retrying(() => session.exec("cat note")), { stdout: "kept\n" });
});

test("a paused session keeps its processes until its place is needed", async () => {
  const session = await start();
  const listener = await session.spawn(`echo kept > note; echo up; ${answering}`, { interactive: true });
  await session.printed(listener, /up/);
  const first = await session.pause();
  expectFields(await session.pause(), { state: "paused", savedAt: first.savedAt, secondsLeft: first.secondsLeft });
  expectFields(await session.resume(), { state: "active", processesKept: true });
  const { expiresAt } = await session.about();
  expectFields(await session.resume(), { state: "active", expiresAt });
  ok(await session.post(`${listener}/input`, { text: "you\n" }));
  await session.printed(listener, /heard you/);

  await session.pause();
  const others = await atOnce(places, () => start());
  expectProblem(await session.post("/resume"), 503, "overloaded");
  await others[0].stop();
  expectFields(await session.resume(), { processesKept: false });
  assert.equal(await session.run("cat note"), "kept\n");
  expectFields(ok(await session.send("GET", "/commands")), { commands: [] });
});

test("a save writes only what has changed", async () => {
  const session = await start();
  const bytesOf = async (command: string) => {
    const before = await writtenBytes();
    await session.run(command);
    await session.pause();
    await session.resume();
    return (await writtenBytes()) - before;
  };
  assert.ok((await bytesOf("head -c 32M /dev/urandom > large; echo one > a-note")) >= 32 << 20);
  assert.equal(await bytesOf("cat a-note"), 0);
  // This moves every byte of the tar that follows it.
  const changed = await bytesOf("head -c 5000 /dev/urandom >> a-note");
  assert.ok(changed > 0 && changed < 12 << 20, String(changed));
});

test("with onExpiry a session pauses, and goes on once it has time again", async () => {
  const wallet = await stack.wallet();
  const paying = await wallet.stockClient(stack.http);
  const parent = await Session.start(stack, paying);
  await parent.write("note", "kept");
  const { snapshotId } = ok(await parent.post("/snapshots"));
  const session = await Session.start(stack, paying, { ttlSeconds: 1, onExpiry: "pause", snapshot: snapshotId });
  await waitFor("its time to run out", async () => (await session.about()).state === "paused");

  expectFields(await session.about(), { onExpiry: "pause", secondsLeft: 0 });
  expectProblem(await session.exec("true"), 409, "session_paused");
  expectProblem(await session.post("/resume"), 409, "no_time_left");
  expectResult(await session.extend({ ttlSeconds: 600 }));
  const extended = await session.about();
  expectFields(extended, { state: "paused", secondsLeft: 600 });
  assert.equal(Math.round((msOf(extended.expiresAt) - Date.now()) / 86_400_000), 7);
  await session.resume();
  assert.equal(await session.read("note"), "kept");
  await expectCharges(wallet, 5, 1, 5, 5);
  ok(await stack.http.with({ "X-Session-Token": parent.token }).send(`/snapshots/${String(snapshotId)}`, { method: "DELETE" }));
});

test("a pause is refused under a command, or for files that cannot be saved", async () => {
  const session = await start();
  for await (const { event } of session.stream({ command: "until [ -e go ]; do sleep 0.05; done; truncate -s 600M holes" })) {
    if (event !== "start") continue;
    expectProblem(await session.post("/pause"), 429, "session_busy");
    await session.write("go", "");
  }
  expectProblem(await session.post("/pause"), 409, "cannot_save");
  await session.run("rm holes");
  expectFields(await session.pause(), { state: "paused" });
  expectFields(await session.stop(), { state: "stopped" });
});

test("three forks of a snapshot diverge, and its receipt commits to its archive", async () => {
  const parent = await start();
  await parent.run("echo base > note; chmod 640 note; mkdir empty; ln -s note link; touch -d @981173106 note; echo home > ~/own");
  const taken = await parent.post("/snapshots");
  expectResult(taken, { sessionId: parent.id, digest: /^sha256:[0-9a-f]{64}$/ });
  await stack.verify({}, taken, "sandbox_snapshot");
  const { snapshotId, digest, bytes } = taken.json;
  const path = `/snapshots/${String(snapshotId)}`;
  await parent.run("echo parent >> note");

  const archive = Buffer.from(await (await openResponse(stack.internal, `${path}/archive`)).arrayBuffer());
  assert.deepEqual([`sha256:${createHash("sha256").update(archive).digest("hex")}`, archive.length], [digest, bytes]);
  const file = join(stack.folder, "snapshot.tar");
  writeFileSync(file, archive);
  assert.equal(await output("tar", ["-xOf", file, "home/user/own", "workspace/note"]).then((text) => text.split("\n").sort().join()), ",base,home");
  const about = ok(await stack.internal.get(path));
  expectFields(about, { snapshotId, sessionId: parent.id, image: "default", digest, bytes });
  assert.deepEqual(ok(await stack.internal.get("/snapshots")), { snapshots: [about] });

  const forks = await atOnce(3, async () => {
    const request = { snapshot: snapshotId };
    const started = await stack.internal.post("/sessions", request);
    expectResult(started, { snapshot: { snapshotId, digest } });
    await stack.verify(request, started, "sandbox_start");
    return Session.of(stack, stack.internal, started);
  });
  assert.equal(await forks[0].run("stat -c '%a %Y' note; readlink link; ls -d empty; cat ~/own"), "640 981173106\nnote\nempty\nhome\n");
  await Promise.all(forks.slice(1).map((fork, index) => fork.run(`echo ${index + 1} >> note`)));

  // The forks need neither the snapshot nor its session, even to come back from the store.
  ok(await stack.internal.send(path, { method: "DELETE" }));
  expectProblem(await stack.internal.get(path), 404, "not_found");
  assert.equal(await parent.read("note"), "base\nparent\n");
  await parent.stop();
  await Promise.all(forks.map((fork) => fork.pause()));
  await stack.kill("executor");
  await stack.ready();
  for (const fork of forks) ok(await retrying(() => fork.post("/resume")));
  assert.deepEqual(await Promise.all(forks.map((fork) => fork.read("note"))), ["base\n", "base\n1\n", "base\n2\n"]);
});

test("another caller can neither start from a snapshot nor learn that it exists", async () => {
  const owner = await start();
  await owner.write("secret", "private");
  const id = String(ok(await owner.post("/snapshots")).snapshotId);
  const [wallet, key] = [await stack.wallet(), await createKey(stack, randomUUID())];
  const paying = await wallet.stockClient(stack.http);
  const holder = stack.http.with({ "X-Session-Token": (await Session.start(stack, paying)).token });

  const asks: [Client, (client: Client, id: string) => ReturnType<Client["get"]>][] = [key.client, holder].flatMap((client) => [
    [client, (client, id) => client.get(`/snapshots/${id}`)],
    [client, (client, id) => client.get(`/snapshots/${id}/archive`)],
    [client, (client, id) => client.send(`/snapshots/${id}`, { method: "DELETE" })],
  ]);
  for (const client of [key.client, paying]) asks.push([client, (client, snapshot) => client.post("/sessions", { snapshot })]);
  for (const [client, ask] of asks) {
    const absent = randomUUID();
    const [real, unreal] = [await ask(client, id), await ask(client, absent)];
    expectProblem(real, 404, "not_found");
    assert.equal(String(real.json.detail).replace(id, absent), unreal.json.detail);
  }
  for (const client of [key.client, holder]) assert.deepEqual(ok(await client.get("/snapshots")), { snapshots: [] });
  await expectCharges(wallet, 5);
  ok(await stack.internal.send(`/snapshots/${id}`, { method: "DELETE" }));
});

const skip = launcher !== "gvisor" && "only gVisor's sandbox dies when its memory runs out";

test("a session that runs out of memory goes back to its last save", { skip }, async (t) => {
  if (!(await stack.metric("executor", "tollbox_executor_cgroup_version"))) return t.skip("only cgroups make it die");
  const session = await start();
  await session.write("note", "saved");
  await session.pause();
  await session.resume();

  const greedy = await session.exec({ command: `python3 -c 'b"x" * (800 << 20)'`, timeout_ms: 60_000 });

  expectResult(greedy, { limitExceeded: "memory", sessionLost: true });
  const told = await retrying(() => session.exec("true"));
  expectProblem(told, 409, "session_rolled_back");
  expectFields(told.json, { cause: "sandbox_died", savedAt: /^\d{4}-/ });
  await session.resume();
  assert.equal(await session.read("note"), "saved");
});
