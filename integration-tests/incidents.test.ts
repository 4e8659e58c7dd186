// Blocks, pauses and revocations: what each stops, and what becomes of the money.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { afterEach, test } from "node:test";

import { cleanAudit, quiet, sql } from "./harness/books.ts";
import {
  cent,
  expectCharges,
  expectFields,
  expectProblem,
  expectReplay,
  expectResult,
  PausedJob,
  randomJob,
  run,
  Sleeper,
  tollbox,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { administer, createKey, entryOf } from "./harness/policies.ts";
import { Session } from "./harness/sessions.ts";

const stack = await useStack({ config: { executor: { slots: 1, sessions: 8 } } });
const { http, taps } = stack;
const admin = (...args: string[]) => administer(stack, ...args);
const started = (sleeper: Sleeper) => waitFor("the sleep to start", () => sleeper.pids().length);
const queued = () => waitFor("a job to queue", () => stack.metric("executor", "tollbox_executor_queued_jobs"));
const killed = { success: false, exitCode: 137, stderr: "tollbox: the operator ended this job\n" };

// So that one failure is not every later test's too.
afterEach(async () => {
  await sql(stack, "DELETE FROM iam.restrictions");
  await waitFor("offers", async () => (await http.post("/sessions", {})).status === 402);
});

async function payer() {
  const wallet = await stack.wallet();
  return { wallet, client: await wallet.stockClient(http) };
}

async function sessionWithSleeper(session: Session) {
  const sleeper = new Sleeper();
  expectResult(await session.exec({ command: sleeper.command, background: true }));
  await started(sleeper);
  return sleeper;
}

test("a block charges the job that it kills, frees the one that waits, and withholds no result", async () => {
  const { wallet, client } = await payer();
  const sleeper = new Sleeper();
  const request = { command: `echo so far; ${sleeper.command}`, timeout_ms: 60_000 };
  const paying = http.with(await wallet.sign());
  const running = paying.exec(request);
  await started(sleeper);
  const waiting = client.exec(randomJob());
  await queued();
  // Or the slot might come free before the job in the queue is told.
  const kill = taps.executor.hold("before", "HaltJob").about(await runningJobId(wallet.address));

  const blocking = admin("block", wallet.address, "--reason", "mining");
  expectProblem(await waiting, 403, "payer_blocked");
  kill.lift();
  expectFields(await blocking, { changed: true });
  const reply = await running;
  expectResult(reply, { ...killed, stdout: "so far\n", limitExceeded: null, charged: true });
  assert.deepEqual(sleeper.pids(), []);
  await stack.verify(request, reply);
  expectReplay(await paying.exec(request), reply);

  const refused = await client.exec(randomJob());
  expectProblem(refused, 403, "payer_blocked");
  assert.doesNotMatch(refused.text, /mining/);
  expectFields({ ...(await entryOf(stack, refused)) }, { kind: "denial", code: "payer_blocked" });
  expectResult(await (await payer()).client.exec(randomJob()));
  await expectCharges(wallet, 1);

  assert.match((await stack.cli("restrictions")).stdout, new RegExp(`blocked +${wallet.address.toLowerCase()} .* mining`));
  expectFields(await admin("unblock", wallet.address.toLowerCase()), { changed: true, blocks: [] });
  expectResult(await client.exec(randomJob()));
});

function runningJobId(address: string): Promise<string> {
  return sql(stack, `SELECT id FROM payment.jobs WHERE payer ILIKE '${address}' ORDER BY created_at LIMIT 1`);
}

test("a block reaches the payer's credit, its sessions, and its command in another's session", async () => {
  const { wallet, client } = await payer();
  const holder = http.with({ "X-API-Key": String((await client.post("/credits", { amount: 0.25 })).json.apiKey) });
  const perCall = await admin("keys", "create", randomUUID(), "--billing", "per_call");
  const keyed = client.with({ "X-API-Key": String(perCall.apiKey) });
  const own = [await Session.start(stack, client), await Session.start(stack, holder), await Session.start(stack, keyed)];
  const sleepers: Sleeper[] = [];
  for (const session of own) sleepers.push(await sessionWithSleeper(session));
  const host = await Session.start(stack, stack.internal);
  const [bystander, guest] = [await sessionWithSleeper(host), new Sleeper()];
  const visiting = host.as(client).exec(guest.command);
  await started(guest);

  await admin("block", `wallet:${wallet.address}`);
  expectResult(await visiting, { ...killed, charged: true });
  assert.deepEqual([...sleepers, guest].flatMap((sleeper) => sleeper.pids()), []);
  assert.equal(bystander.pids().length, 1);
  expectProblem(await holder.exec(randomJob()), 403, "payer_blocked");
  const free = { tool: { name: "hash_generate", args: { input: "x" } } };
  expectProblem(await holder.post("/exec/simulate", free), 403, "payer_blocked");
  expectFields((await holder.get("/account")).json, { balance: "0.19" });

  await admin("unblock", wallet.address);
  for (const session of own) expectProblem(await session.exec("true"), 410, "session_killed");
  expectResult(await holder.exec(randomJob()));
  expectFields(await admin("refund", own[0]?.id ?? ""), { amount: "0.05" });
  await host.send("DELETE");
});

test("a gateway that was not told finds a block by itself", async (t) => {
  const { wallet, client } = await payer();
  const job = new PausedJob();
  const running = client.exec(job.request);
  await job.running();
  const blocked = performance.now();
  await sql(stack, `INSERT INTO iam.restrictions VALUES ('block', lower('${wallet.address}'), '', now())`);
  expectResult(await running, killed);
  t.diagnostic(`the job had answered ${Math.round(performance.now() - blocked)} ms after the block`);
  await admin("unblock", wallet.address);
});

test("revoking a key ends its job, which still gets its result", async () => {
  const key = await createKey(stack, randomUUID());
  const job = new PausedJob();
  const running = key.client.exec(job.request);
  await job.running();
  await admin("keys", "revoke", key.id);
  expectResult(await running, killed);
});

test("a pause makes no offer, starts nothing, and lets what runs finish", async () => {
  const { wallet, client } = await payer();
  const [paying, request] = [http.with(await wallet.sign()), randomJob()];
  const earlier = await paying.exec(request);
  const session = await Session.start(stack, stack.internal);
  await session.send("PUT", "/files/work", "kept");
  const job = new PausedJob();
  const running = client.exec(job.request);
  await job.running();
  const waiting = client.exec(randomJob());
  await queued();

  await admin("pause");
  expectProblem(await waiting, 503, "paused");
  expectResult(await job.finish(running), { exitCode: 0 });
  const unspent = http.with(await wallet.sign());
  for (const caller of [http, unspent, stack.internal]) {
    expectProblem(await caller.exec({ command: "echo later" }), 503, "paused", /paused exec/);
  }
  expectProblem(await http.post("/exec", {}), 503, "paused");
  expectProblem(await client.post("/credits", { amount: 0.25 }), 503, "paused");
  expectProblem(await session.exec("true"), 503, "paused");
  expectProblem(await session.send("PUT", "/files/more", "x"), 503, "paused");
  expectReplay(await paying.exec(request), earlier);
  assert.equal((await session.download("work")).toString(), "kept");
  expectFields((await session.send("DELETE")).json, { state: "stopped" });
  assert.equal((await http.get("/readyz")).status, 200);
  assert.equal(await stack.metric("gateway", 'tollbox_gateway_faults_total{operation="exec"}'), 0);
  await expectCharges(wallet, 1, 1);

  await admin("resume");
  expectResult(await unspent.exec({ command: "echo later" }), { stdout: "later\n" });
});

test("a pause of one operation covers those that follow it, and outlasts a restart", async () => {
  await admin("pause", "sandbox_exec");
  await stack.kill("iam");
  await stack.ready();
  expectProblem(await stack.internal.post("/sessions"), 503, "paused");
  assert.match((await stack.cli("restrictions")).stdout, /paused +sandbox_exec/);
  expectResult(await stack.internal.exec(randomJob()));
  assert.match((await stack.cli("resume")).stdout, /no pause of everything.\nStill paused: sandbox_exec/);
  expectFields(await admin("resume", "sandbox_exec"), { changed: true, pauses: [] });
});

for (const [stop, lift] of [["pause", "resume"], ["block", "unblock"]] as const) {
  test(`a job that was paid for as the ${stop} began stays owed, and runs after it`, async () => {
    const wallet = await stack.wallet();
    const subject = stop === "block" ? [wallet.address] : [];
    const paying = http.with(await wallet.sign({ value: 5n * cent })).with({ "Idempotency-Key": randomUUID() });
    const capture = taps.payment.hold("after", "Capture");
    const starting = paying.post("/sessions");
    await capture.reached();
    await admin(stop, ...subject);
    capture.lift();
    expectProblem(await starting, 503, "paid_not_run", /operator has/);
    expectProblem(await paying.post("/sessions"), 503, "paid_not_run", /operator has/);
    assert.equal(await stack.metric("executor", "tollbox_executor_sessions"), 0);
    const isOwed = async () => {
      await quiet(stack);
      return JSON.stringify((await cleanAudit(stack)).owedByUs).includes(String((await starting).json.jobId));
    };
    assert.ok(await isOwed());

    await admin(lift, ...subject);
    await Session.of(stack, http, await paying.post("/sessions")).send("DELETE");
    assert.ok(!(await isOwed()));
    await expectCharges(wallet, 5);
  });
}

test("a session whose key is revoked as it starts is not passed off as a result", async () => {
  const key = await createKey(stack, randomUUID());
  const activation = taps.iam.hold("before", "ActivateSession");
  const starting = key.client.post("/sessions");
  await activation.reached();
  await admin("keys", "revoke", key.id);
  activation.lift();
  expectProblem(await starting, 410, "session_killed");
  assert.equal(await stack.metric("executor", "tollbox_executor_sessions"), 0);
});

test("sessions are listed and killed, and the command under way keeps its output", async () => {
  const { wallet, client } = await payer();
  const key = await createKey(stack, randomUUID());
  const [paid, keyed] = [await Session.start(stack, client), await Session.start(stack, key.client)];
  const [first = {}, second = {}] = (await admin("sessions", "list")).sessions as Record<string, unknown>[];
  expectFields(first, { sessionId: paid.id, state: "active", payer: wallet.address.toLowerCase(), keyId: null });
  expectFields(second, { sessionId: keyed.id, keyId: key.id });
  assert.deepEqual(await admin("sessions", "list", "--key", key.id), { sessions: [second] });
  const sleeper = new Sleeper();
  const running = paid.exec(`echo so far; ${sleeper.command}`);
  await started(sleeper);

  const { exitCode, stdout, stderr } = await stack.cli("sessions", "kill", "nonesuch", paid.id);
  assert.deepEqual([exitCode, stdout], [1, `${paid.id}  killed\n`]);
  assert.match(stderr, /nonesuch: no session has that id/);
  assert.deepEqual(sleeper.pids(), []);
  expectResult(await running, { exitCode: 137, stdout: "so far\n", sessionLost: true, charged: true });
  expectProblem(await paid.exec("true"), 410, "session_killed");
  await expectCharges(wallet, 5, 1);
  await admin("sessions", "kill", "--all");
  assert.deepEqual(await admin("sessions", "list"), { sessions: [] });
});

test("a sandbox is destroyed once its executor answers again, and when its key expires", async () => {
  const key = await createKey(stack, randomUUID());
  const [toKill, toStop] = [await Session.start(stack, stack.internal), await Session.start(stack, stack.internal)];
  const sessions = [toKill, toStop, await Session.start(stack, key.client)];
  const sleepers: Sleeper[] = [];
  for (const session of sessions) sleepers.push(await sessionWithSleeper(session));
  const alive = () => sleepers.flatMap((sleeper) => sleeper.pids()).length;

  const outage = taps.executor.drop("before", "CloseSession");
  const { exitCode, stderr } = await stack.cli("sessions", "kill", toKill.id);
  assert.equal(exitCode, 1);
  assert.match(stderr, /may run on/);
  await toStop.send("DELETE");
  await sql(stack, `UPDATE iam.keys SET expires_at = now() WHERE id = '${key.id}'`);
  assert.equal(alive(), 3);
  outage.lift();
  await waitFor("the sandboxes to go", () => alive() === 0);
});

test("every command needs an admin key, and each change is in the log", async () => {
  const address = `0x${"ab".repeat(20)}`;
  const changes = [["block", address], ["unblock", address], ["pause", "exec"], ["resume", "exec"], ["sessions", "kill", "x"]];
  const logged = () => sql(stack, "SELECT action, target FROM ledger.events WHERE kind = 'admin' ORDER BY entry_index");
  const before = await logged();
  const notAdmin = ["--admin-key-file", stack.file("plain.key", stack.about.internalApiKey)];
  for (const command of [...changes, ["restrictions"], ["sessions", "list"]]) {
    assert.match((await stack.cli(...command, ...notAdmin)).stderr, /not an admin key/);
    const help = await run(tollbox, [command[0] ?? "", ...(command[0] === "sessions" ? [command[1] ?? ""] : []), "--help"]);
    assert.match(help.stdout, /--json[^]*Examples:\n {2}tollbox /);
  }
  assert.equal(await logged(), before);

  for (const command of changes) await stack.cli(...command);
  const expected = [`BlockPayer|${address}`, `UnblockPayer|${address}`, "Pause|exec", "Resume|exec", "KillSession|x"];
  assert.deepEqual((await logged()).split("\n").slice(-5), expected);
  assert.doesNotMatch(JSON.stringify((await stack.entries()).slice(-5)), /abab/);
});

test("what stops something works while the ledger is down, and its entry outlives the gateway", async () => {
  const address = `0x${"ef".repeat(20)}`;
  const key = await createKey(stack, randomUUID());
  const session = await Session.start(stack, stack.internal);
  const sleeper = await sessionWithSleeper(session);

  const outage = taps.ledger.drop("before", "*");
  for (const command of [["pause"], ["block", address], ["keys", "revoke", key.id], ["sessions", "kill", session.id]]) {
    await admin(...command);
  }
  assert.deepEqual(sleeper.pids(), []);
  expectProblem(await stack.internal.exec(randomJob()), 503, "paused");
  expectProblem(await key.client.exec(randomJob()), 401, "invalid_api_key");
  assert.match((await stack.cli("resume")).stderr, /ledger/);

  await stack.kill("gateway");
  outage.lift();
  await stack.ready();
  const expected = ["Pause|", `BlockPayer|${address}`, `RevokeKey|${key.id}`, `KillSession|${session.id}`];
  const logged = () => sql(stack, "SELECT action, target FROM ledger.events WHERE kind = 'admin' ORDER BY entry_index");
  await waitFor("the last entry", async () => (await logged()).endsWith(session.id));
  assert.deepEqual((await logged()).split("\n").slice(-4), expected);
});

test("a slip changes nothing, and names the cure", async () => {
  for (const [cure, ...command] of [
    [/40 hex digits/, "block", "0x1234"],
    [/keys revoke/, "block", "key_0123456789abcdef"],
    [/one line/, "block", `0x${"cd".repeat(20)}`, "--reason", "a\nb"],
    [/give the payer/, "block"],
    [/Did you mean http_get/, "pause", "http-get"],
    [/is empty/, "pause", ""],
    [/always stop/, "pause", "sandbox_stop"],
    [/either ids/, "sessions", "kill"],
  ] as const) {
    const { exitCode, stderr } = await stack.cli(...command);
    assert.equal(exitCode, 2, stderr);
    assert.match(stderr, cure);
  }
  assert.deepEqual(await admin("restrictions"), { blocks: [], pauses: [] });
});
