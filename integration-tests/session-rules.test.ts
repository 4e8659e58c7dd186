// Whose a session is, what it costs, and how it ends.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { afterEach, test } from "node:test";

import { cleanAudit, quiet, sql } from "./harness/books.ts";
import {
  atOnce,
  cent,
  Client,
  expectCharges,
  expectFields,
  expectProblem,
  expectReplay,
  expectResult,
  grpcurl,
  orLost,
  retrying,
  runJobByGrpc,
  Sleeper,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { anotherGateway } from "./harness/mcp.ts";
import { createKey } from "./harness/policies.ts";
import { ok, Session } from "./harness/sessions.ts";

const stack = await useStack({
  config: {
    iam: { sessions_per_caller: 2 },
    executor: { slots: 1, sessions: 6, memory_mib: 9216 },
    payment: { lease: "2s" },
  },
});
const fiveCents = { value: 5n * cent };
const openSessions = () => stack.metric("executor", "tollbox_executor_sessions");

// So that a test that fails leaves the next its places.
afterEach(async (t) => t.passed || stack.cli("sessions", "kill", "--all"));

async function payer(cents = 100) {
  const wallet = await stack.wallet(cents);
  return { wallet, client: await wallet.stockClient(stack.http) };
}

const newKey = (...flags: string[]) => createKey(stack, randomUUID(), ...flags);

async function stop(...sessions: Session[]) {
  for (const session of sessions) assert.equal((await session.send("DELETE")).status, 200);
}

/** What the log says went back for a job, in cents: one number for each entry. */
async function refundsOf(jobId: unknown) {
  const entries = (await stack.entries()).filter((entry) => entry.kind === "refund" && entry.jobId === jobId);
  return entries.map((entry) => Number(entry.amount) / Number(cent));
}

/** Waits until the patrol has nothing left to do, and each refund is paid and logged. */
async function patrolDone() {
  const work = `SELECT 1 FROM iam.sessions WHERE NOT closed UNION SELECT 1 FROM iam.session_purchases WHERE owed
                UNION SELECT 1 FROM payment.refunds WHERE proof_hash IS NULL`;
  await waitFor("the patrol", async () => (await sql(stack, work)) === "");
}

/** Ends the sandbox under its executor's feet, by killing the first process of its namespace. */
async function crashSandbox(session: Session) {
  const sleeper = new Sleeper();
  expectResult(await session.exec({ command: sleeper.command, background: true }));
  let pid = await waitFor("the command to start", () => sleeper.pids()[0]);
  const status = () => readFileSync(`/proc/${pid}/status`, "utf8");
  assert.match(status(), /^NSpid:(\t\d+){2,}$/m);
  while (!/^NSpid:.*\d\t1$/m.test(status())) pid = Number(/^PPid:\t(\d+)/m.exec(status())?.[1]);
  process.kill(pid, "SIGKILL");
}

test("a second caller gets nothing by the first one's label, session id or spent payment", async () => {
  const [first, second] = [await payer(), await payer()];
  const request = { wallet_address: first.wallet.address };
  const spentOnStart = await first.wallet.sign(fiveCents);
  const theirs = Session.of(
    stack,
    first.client,
    await stack.http.with(spentOnStart).post("/sessions", request),
  );
  await theirs.send("PUT", "/files/secret", "private");
  // With no token, only the payment says who is asking.
  const byPayment = (headers: Record<string, string>, command = "cat secret") =>
    runJobByGrpc(stack.about.grpcAddress, "sandbox_exec", { ...request, command }, headers);
  const spent = await first.wallet.sign();
  expectFields((await byPayment(spent.headers)).json, { stdout: "private", charged: true });

  assert.match(
    (await byPayment((await second.wallet.sign()).headers)).stderr,
    /no_active_sandbox: No active sandbox/,
  );
  for (const command of ["cat secret", "cat ./secret"]) {
    assert.match(
      (await byPayment(spent.headers, command)).stderr,
      /conflict: This payment is spent/,
    );
  }
  expectProblem(await stack.http.with(spentOnStart).post("/sessions", request), 409, "conflict");
  const job = {
    operation: "sandbox_exec",
    argumentsJson: `{"command":"cat secret"}`,
    session: { id: theirs.id },
  };
  for (const credential of [
    (await second.wallet.sign()).headers,
    { "x-api-key": stack.about.internalApiKey },
  ]) {
    const byId = await grpcurl(
      stack.about.grpcAddress,
      "tollbox.gateway.v1.GatewayService/RunJob",
      job,
      credential,
    );
    assert.equal(byId.code, "NotFound");
  }

  const own = await Session.start(stack, second.client, request);
  const forged = new Session(stack, second.client, theirs.id, own.token);
  for (const [method, path] of [
    ["GET", ""],
    ["DELETE", ""],
    ["GET", "/files/secret"],
    ["PUT", "/files/secret"],
    ["POST", "/extend"],
    ["GET", "/commands/x"],
    ["DELETE", "/files/secret"],
    ["POST", "/pause"],
    ["POST", "/resume"],
    ["POST", "/snapshots"],
  ] as const) {
    expectProblem(await forged.send(method, path), 404, "not_found");
    const bare = await stack.internal.send(`/sessions/${theirs.id}${path}`, { method });
    expectProblem(bare, 404, "not_found");
  }
  expectProblem(await forged.exec("cat secret"), 404, "not_found");
  expectProblem(
    await own.as(stack.http.with(spent)).exec({ ...request, command: "cat secret" }),
    409,
    "conflict",
  );
  await expectCharges(second.wallet, 5);
  assert.equal((await theirs.download("secret")).toString(), "private");
  await stop(theirs, own);
});

test("a replay issues a new token, which is stored nowhere, and runs nothing", async () => {
  const { wallet } = await payer();
  const starting = stack.http
    .with(await wallet.sign(fiveCents))
    .with({ "Idempotency-Key": randomUUID() });
  const [first, again] = [await starting.post("/sessions"), await starting.post("/sessions")];
  expectReplay(again, first);
  const [one, other] = [Session.of(stack, stack.http, first), Session.of(stack, stack.http, again)];
  assert.notEqual(one.token, other.token);
  assert.doesNotMatch(await sql(stack, "SELECT * FROM ledger.results"), /tbs_|7462735f/);

  const paying = stack.http.with(await wallet.sign());
  const replies = await atOnce(4, () => one.as(paying).exec("echo >> runs; wc -l < runs"));
  for (const reply of replies) expectResult(reply, { stdout: "1\n" });
  await stop(other);
  expectResult(await other.as(paying).exec("echo >> runs; wc -l < runs"), {
    stdout: "1\n",
    replayed: true,
  });
  await expectCharges(wallet, 5, 1);
});

test("money moves first, and not at all for what cannot run", async () => {
  const { wallet, client } = await payer();
  expectProblem(
    await client.post("/sessions", { image: "nonesuch" }),
    400,
    "invalid_request",
    /image/,
  );
  expectProblem(
    await client.post("/sessions", { ttlSeconds: 86_401 }),
    400,
    "invalid_request",
    /ttlSeconds/,
  );
  const session = await Session.start(stack, client);
  expectProblem(
    await session.exec({ command: "ls", cwd: "absent" }),
    400,
    "invalid_request",
    /working directory/,
  );
  expectProblem(
    await session.exec({ command: "ls", image: "data" }),
    400,
    "invalid_request",
    /this session's/,
  );
  expectProblem(await session.extend({ ttlSeconds: 86_400 }), 409, "conflict", /at most a day/);
  await expectCharges(wallet, 5);

  const trap = stack.taps.payment.hold("before", "Capture");
  const reply = session.exec("touch ran");
  await trap.reached();
  expectProblem(await session.send("GET", "/files/ran"), 404, "not_found");
  trap.lift();
  expectResult(await reply, { success: true });
  await stop(session);

  const declining = stack.taps.payment.hold("before", "Capture");
  const refused = stack.http.with(await wallet.sign(fiveCents)).post("/sessions");
  await declining.reached();
  await wallet.empty();
  declining.lift();
  expectProblem(await refused, 402, /\w/);
  assert.equal(await openSessions(), 0);
});

test("after a crash of the gateway, the retry gets the one run's result", async () => {
  const { wallet } = await payer();
  const session = await Session.start(stack, stack.internal);
  const [paying, sleeper] = [session.as(stack.http.with(await wallet.sign())), new Sleeper()];
  const files = [{ path: "runs", content: "" }];
  const command = { command: `echo >> runs; ${sleeper.command}; wc -l < runs`, files };
  const lost = orLost(paying.exec(command));
  await waitFor("the command to start", () => sleeper.pids().length);
  await stack.kill("gateway");
  assert.equal(await lost, undefined);
  sleeper.wake();
  expectResult(await retrying(() => paying.exec(command)), { stdout: "1\n" });
  assert.equal((await session.download("runs")).toString(), "\n");
  await expectCharges(wallet, 1);
  await stop(session);
});

test("a client that hangs up on a stream and signs afresh gets the result, and pays once", async () => {
  const { wallet, client } = await payer();
  const [session, sleeper] = [await Session.start(stack, client), new Sleeper()];
  const request = { command: `echo >> runs; ${sleeper.command}; wc -l < runs` };
  for await (const { event } of session.stream(request)) if (event === "start") break;
  await waitFor("the command to start", () => sleeper.pids().length);
  sleeper.wake();
  expectResult(await session.exec(request), { stdout: "1\n", replayed: true });
  await expectCharges(wallet, 5, 1);
  await stop(session);
});

test("sessions are capped, and leave one-shot jobs their slots", async () => {
  const callers = [await payer(), await payer(), await payer()];
  const sessions: Session[] = [];
  for (const { wallet, client } of callers) {
    sessions.push(await Session.start(stack, client), await Session.start(stack, client));
    expectProblem(await client.post("/sessions"), 429, "too_many_sessions");
    await expectCharges(wallet, 5, 5);
  }
  const late = await payer();
  expectProblem(await late.client.post("/sessions"), 503, "overloaded");
  expectResult(await late.client.exec({ command: "echo hi" }), { stdout: "hi\n" });
  await expectCharges(late.wallet, 1);
  await stop(...sessions);
});

test("a session expires with its processes, unless it is extended", async () => {
  const sleeper = new Sleeper();
  const extended = await Session.start(stack, stack.internal, { ttlSeconds: 4 });
  const slowCapture = stack.taps.payment.hold("before", "Capture").about("sandbox_extend");
  const extension = extended.as(stack.internal.with({ "Idempotency-Key": randomUUID() })).extend();
  await slowCapture.reached();
  const brief = await Session.start(stack, stack.internal, { ttlSeconds: 4 });
  expectResult(await brief.exec({ command: sleeper.command, background: true }));
  await waitFor("one to expire", async () => (await openSessions()) === 1);
  assert.deepEqual(sleeper.pids(), []);
  expectProblem(await brief.as(stack.http).exec("true"), 410, "session_expired");

  slowCapture.lift();
  expectResult(await extension);
  expectResult(await extended.exec("echo alive"), { stdout: "alive\n" });
  await stop(extended);
});

test("a key's policy holds in its session, with the key or without, and ends with it", async () => {
  const forbidden = { conditions: [{ path: "args.command", op: "contains", value: "rm " }] };
  const policy = {
    version: 1,
    default: "deny",
    hide: ["sandbox_read_file"],
    tools: { sandbox_exec: { deny_if: [forbidden] } },
  };
  const key = await newKey("--policy", stack.file("session-policy.json", policy));
  const session = await Session.start(stack, key.client);
  const { wallet, client } = await payer();
  for (const caller of [session, session.as(client)]) {
    expectProblem(await caller.exec("rm -r ."), 403, "denied");
    expectProblem(await caller.send("GET", "/files"), 403, "denied");
    assert.equal((await caller.send("PUT", "/files/a", "x")).status, 200);
  }
  await expectCharges(wallet);
  expectProblem(await session.as(stack.http).exec("ls"), 402, "payment_required");
  expectProblem(await session.as(stack.internal).exec("rm -r ."), 403, "denied", /Another key/);
  assert.match((await key.client.get("/sessions")).text, new RegExp(session.id));
  assert.deepEqual((await stack.internal.get("/sessions")).json, { sessions: [] });

  const without = await newKey(
    "--policy",
    stack.file("no-sessions.json", { version: 1, default: "deny", tools: { exec: {} } }),
  );
  expectProblem(await without.client.post("/sessions"), 403, "denied", /sandbox_exec/);

  assert.equal((await stack.cli("keys", "revoke", key.id)).exitCode, 0);
  assert.equal(await openSessions(), 0);
  expectProblem(await session.as(client).exec("ls"), 410, "session_killed");
});

for (const [service, step] of [["iam", "AdmitSession"], ["payment", "Capture"], ["iam", "ActivateSession"]] as const) {
  test(`a start that stalls at ${step} past its lease leaves its retry's session alone`, async () => {
    const wallet = await stack.wallet();
    const paying = stack.http.with(await wallet.sign(fiveCents)).with({ "Idempotency-Key": randomUUID() });
    const renewals = stack.taps.payment.drop("before", "RenewLease");
    const stall = stack.taps[service].hold("before", step);
    const older = paying.post("/sessions");
    await stall.reached();
    const newer = paying.post("/sessions");
    const retry = await stall.reached(2);
    renewals.lift();
    retry.pass();
    const session = Session.of(stack, stack.internal, await newer);
    await session.send("PUT", "/files/work", "kept");

    stall.lift();
    await older;
    assert.equal((await session.download("work")).toString(), "kept");
    await expectCharges(wallet, 5);
    await stop(session);
  });
}

test("a size multiplies the price, and is refused before payment if it cannot be had", async () => {
  const { wallet, client } = await payer();
  const medium = await Session.start(stack, client, { size: "medium" });
  expectResult(await medium.extend(), { size: "medium" });
  expectProblem(await client.post("/sessions", { size: "large" }), 400, "invalid_request", /large/);
  const modest = await newKey("--memory-mib", "1024");
  expectProblem(await modest.client.post("/sessions", { size: "medium" }), 400, "invalid_request", /medium/);

  await medium.run("truncate -s 600M holes");
  const { snapshotId } = ok(await medium.post("/snapshots"));
  expectProblem(await client.post("/sessions", { snapshot: snapshotId }), 400, "invalid_request", /snapshot/);
  await expectCharges(wallet, 20, 20, 1, 3);
  ok(await stack.http.with({ "X-Session-Token": medium.token }).send(`/snapshots/${String(snapshotId)}`, { method: "DELETE" }));
  await stop(medium);
});

test("a quota, a full store, no store and no domain for ports are refused before payment", async () => {
  const [first, second] = [await stack.wallet(), await stack.wallet()];
  const gatewayWith = async (settings, without) => new Client(await anotherGateway(stack, settings, without));
  const [tight, bare] = await Promise.all([
    gatewayWith({ store: { quota_mib: 600, max_mib: 1000 } }, ["ports"]),
    gatewayWith({}, ["store"]),
  ]);
  await patrolDone();
  const [one, other] = [await first.stockClient(tight), await second.stockClient(tight)];
  const session = await Session.start(stack, one);

  // A small session counts as 512 MiB.
  expectProblem(await one.post("/sessions"), 429, "store_quota");
  expectProblem(await other.post("/sessions"), 503, "store_full");
  expectProblem(await (await second.stockClient(bare)).post("/sessions"), 501, "no_store");
  expectProblem(await session.post("/ports", { port: 8000 }), 501, "no_port_domain");
  await expectCharges(first, 5);
  await expectCharges(second);
  await stop(session);
  await stop(Session.of(stack, other, await retrying(() => other.post("/sessions"))));
});

test("a session whose save cannot be read gives back what is left of each purchase, once", async () => {
  const { wallet, client } = await payer(500);
  const paying = stack.http.with(await wallet.sign({ value: 460n * cent }));
  const session = Session.of(stack, client, await paying.post("/sessions", { ttlSeconds: 82_800 }));
  const { jobId: extension } = (await session.extend({ ttlSeconds: 3600 })).json;
  const spared = await Session.start(stack, client);
  for (const each of [session, spared]) await each.write("work", "kept").then(() => each.pause());
  const before = await stack.chain.balanceOf(wallet.address);
  await stack.kill("executor");
  await stack.ready();
  const places = ({ id }: Session) => [join(stack.dataFolder, "store", id), join(stack.folder, id)] as const;
  for (const each of [session, spared]) {
    renameSync(...places(each));
    await waitFor("its save to be missed", async () => (await each.post("/resume")).json.code === "store_unavailable");
    expectFields(await each.about(), { state: "paused" });
  }
  renameSync(places(spared)[1], places(spared)[0]);
  await spared.resume();
  assert.equal(await spared.read("work"), "kept");

  const lostReplies = stack.taps.payment.drop("after", "Refund");
  await stop(session, spared);
  await lostReplies.reached(3);
  lostReplies.lift();
  await patrolDone();

  const [start = 0, ...more] = await refundsOf(session.id);
  assert.ok(start > 455 && start <= 460, String(start));
  assert.deepEqual([more, await refundsOf(extension), await refundsOf(spared.id)], [[], [20], []]);
  const returned = (await stack.chain.balanceOf(wallet.address)) - before;
  assert.equal(returned, BigInt(Math.round((start + 20) * Number(cent))));
  expectProblem(await session.exec("true"), 410, "session_stopped");
  await cleanAudit(stack);
});

test("no crash ends a session, so none brings a refund of its time", async () => {
  const { client } = await payer();
  const [crashed, stopped] = [await Session.start(stack, client), await Session.start(stack, client)];
  await crashSandbox(crashed);
  await waitFor("the crash to be seen", async () => (await crashed.about()).pausedBy === "crash");
  const told = await crashed.exec("true");
  expectProblem(told, 409, "session_rolled_back");
  expectFields(told.json, { cause: "sandbox_died" });
  expectProblem(await client.post("/sessions"), 429, "too_many_sessions");
  stack.taps.executor.drop("before", "CloseSession");
  await stop(crashed, stopped);
  const abandoned = await Session.start(stack, client);

  const outage = stack.taps.executor.drop("before", "RenewSessions");
  await stack.kill("executor");
  await stop(abandoned);
  outage.lift();
  await patrolDone();
  assert.deepEqual(await Promise.all([crashed, stopped, abandoned].map(({ id }) => refundsOf(id))), [[], [], []]);
});

test("a command that dies with its executor is refunded, and its session says what it lost", async () => {
  const { wallet, client } = await payer();
  const [untouched, interrupted] = [await Session.start(stack, client), await Session.start(stack, client)];
  const sleeper = new Sleeper();
  const paying = interrupted.as(stack.http.with(await wallet.sign()));
  const running = paying.exec(sleeper.command);
  await waitFor("the command to start", () => sleeper.pids().length);
  await stack.kill("executor");
  assert.match(String((await running).json.code), /^result_(pending|lost)$/);
  await stack.ready();

  expectResult(await retrying(() => untouched.exec("true")), { resumed: { savedAt: null, processesKept: false } });
  expectProblem(await retrying(() => interrupted.exec("true")), 409, "session_rolled_back");
  expectProblem(await interrupted.send("GET", "/files"), 409, "session_rolled_back");
  const lost = await retrying(() => paying.exec(sleeper.command));
  expectProblem(lost, 410, "result_lost");
  await interrupted.resume();
  expectProblem(await paying.exec(sleeper.command), 410, "result_lost");
  await stop(untouched, interrupted);
  await expectCharges(wallet, 5, 5, 1, 1);
  await patrolDone();
  assert.deepEqual(await refundsOf(lost.json.jobId), [1]);
  await quiet(stack);
  await cleanAudit(stack);
});

test("the stack stops cleanly under a command that runs, and keeps what that wrote", async () => {
  const [session, sleeper] = [await Session.start(stack, stack.internal), new Sleeper()];
  const running = orLost(session.exec({ command: `echo kept > work; ${sleeper.command}`, timeout_ms: 3000 }));
  await waitFor("the command to start", () => sleeper.pids().length);
  await stack.restart();
  await running;
  assert.deepEqual(sleeper.pids(), []);
  expectResult(await session.as(stack.internal).exec("cat work"), { stdout: "kept\n" });
});
