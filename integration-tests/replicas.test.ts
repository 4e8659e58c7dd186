// Two replicas of every service: balancing, restarts, certificates and database roles.

import assert from "node:assert/strict";
import { randomUUID, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { connect } from "node:tls";

import { makeCertificates, servicesWithDatabase, useCluster } from "./harness/cluster.ts";
import { type Config, mergeConfigs } from "./harness/config.ts";
import { atOnce, expectProblem, expectResult, grpcurl, orLost, PausedJob, psql, randomJob, run, waitFor } from "./harness/index.ts";
import { expectEveryReceipt, expectOneChargeEach, settle } from "./harness/reckoning.ts";
import type { Replica } from "./harness/replica.ts";
import { Shoppers } from "./harness/shoppers.ts";

const drain = { drain_delay: "300ms", drain_timeout: "60s" };
const cluster = await useCluster({
  gateway: drain,
  payment: drain,
  iam: { ...drain, sessions_per_caller: 8 },
  executor: { ...drain, drain_sessions: "60s" },
  ledger: drain,
});
const internal = (turn = 0) => cluster.gateway(turn).with({ "X-API-Key": cluster.about.internalApiKey });
const certificate = (name: string) => join(cluster.certificates, name);
const usualMethod: Record<string, string> = { payment: "Hold", iam: "Authorize", executor: "RunJob", ledger: "AppendJob" };

/** Sends jobs through one gateway until the replica has taken part in one more. */
async function reach(replica: Replica, turn = 0): Promise<void> {
  const answered = () => replica.answered(usualMethod[replica.service]);
  const before = await answered();
  await waitFor(`a call to reach ${replica.name}`, async () => {
    // With no idempotency key, it would skip payment-svc.
    await internal(turn).with({ "Idempotency-Key": randomUUID() }).exec(randomJob());
    return (await answered()) > before;
  });
}

/** Runs a replica's program once, with changes to its section. `mtls: false` takes that out. */
function runWith(replica: Replica, changes: Config, ...flags: string[]) {
  const file = join(cluster.folder, "changed.yaml");
  const section = mergeConfigs(replica.settings, changes);
  if (changes.mtls === false) delete section.mtls;
  writeFileSync(file, JSON.stringify({ [replica.service]: section }));
  return run(replica.program, ["--config", file, ...flags]);
}

test("calls reach every replica, from a list or by DNS", async () => {
  for (const replica of cluster.replicas) if (replica.service !== "gateway") await reach(replica);
});

test("a reserved job runs on the executor that holds its reservation", async () => {
  const counts = async (method: string) => Promise.all(cluster.pair("executor").map((each) => each.answered(method)));
  for (const executor of cluster.pair("executor")) await reach(executor, 1);
  for (let call = 0; call < 4; ++call) {
    const before = [await counts("ReserveSandbox"), await counts("RunJob")];
    expectResult(await internal(1).exec(randomJob()));
    const after = [await counts("ReserveSandbox"), await counts("RunJob")];
    const [reserved, ran] = after.map((now, kind) => now.map((count, index) => count - before[kind][index]));
    assert.deepEqual(ran, reserved);
    assert.deepEqual(ran.toSorted(), [0, 1]);
  }
});

test("through either gateway, a session's calls reach the executor that holds it", async () => {
  for (const executor of cluster.pair("executor")) {
    const before = await executor.answered("OpenSession");
    const inSession = await waitFor(`a session on ${executor.name}`, async () => {
      const { json } = await internal().post("/sessions", {});
      const token = { "X-Session-Token": String(json.sessionToken) };
      const send = (turn: number, method: string, path = "", body?: string) =>
        internal(turn).with(token).send(`/sessions/${json.sessionId}${path}`, { method, body });
      if ((await executor.answered("OpenSession")) > before) return send;
      await send(0, "DELETE");
    });
    for (let call = 1; call <= 4; ++call) {
      const reply = await inSession(call, "POST", "/exec", '{"command": "printf x >> marks; cat marks"}');
      expectResult(reply, { stdout: "x".repeat(call) });
    }
    assert.equal((await inSession(1, "DELETE")).status, 200);
  }
});

const sandboxesOf = (executor: Replica) => executor.metric("tollbox_executor_sessions");

/** Sends a request about the session that this reply started. */
function within({ json }, method: string, path = "", body?: string) {
  const holder = internal().with({ "X-Session-Token": String(json.sessionToken) });
  return holder.send(`/sessions/${json.sessionId}${path}`, { method, body });
}

test("a start whose gateway died takes up the sandbox that it had, and leaves none behind", async () => {
  const [gateway] = cluster.pair("gateway");
  const [executors, ledgers] = [cluster.pair("executor"), cluster.pair("ledger")];
  const total = async (count: (replica: Replica) => Promise<number>, pair = executors) => (await count(pair[0])) + (await count(pair[1]));
  const begun = () => total((iam) => iam.answered("ActivateSession"), cluster.pair("iam"));
  const keys = Array.from({ length: 6 }, () => ({ "Idempotency-Key": randomUUID() }));
  const start = (turn: number) => Promise.all(keys.map((key) => orLost(internal(turn).with(key).post("/sessions"))));

  const before = await begun();
  await Promise.all(ledgers.map((ledger) => ledger.stop("SIGKILL")));
  const lost = start(0);
  await waitFor("their time to start", async () => (await begun()) === before + keys.length);
  await gateway.stop("SIGKILL");
  await lost;
  await cluster.sql("UPDATE payment.jobs SET lease_until = now() WHERE lease_until IS NOT NULL");
  await Promise.all([gateway, ...ledgers].map((replica) => replica.start()));
  await cluster.ready();

  const started = await start(1);
  assert.equal(await total(sandboxesOf), keys.length);
  for (const reply of started) assert.equal((await within(reply, "DELETE")).status, 200);
  assert.equal(await total(sandboxesOf), 0);
});

test("after SIGTERM an executor takes nothing new, and serves its sessions until they end", async (t) => {
  const started = await internal().post("/sessions");
  const [first, second] = cluster.pair("executor");
  const [draining, other] = (await sandboxesOf(first)) ? [first, second] : [second, first];
  t.after(() => draining.start());
  const exit = draining.stop();
  // It outlasts drain_delay.
  expectResult(await within(started, "POST", "/exec", '{"command": "sleep 0.6; echo kept > work"}'));
  expectResult(await within(started, "POST", "/exec", '{"command": "cat work"}'), { stdout: "kept\n" });

  const later = await atOnce(4, () => internal().post("/sessions"));
  assert.equal(await sandboxesOf(other), later.length);
  for (const reply of [...later, started]) assert.equal((await within(reply, "DELETE")).status, 200);
  assert.equal(await exit, 0);
});

test("a frozen replica is left out, and taken back when it thaws", async (t) => {
  const [frozen, other] = cluster.pair("iam");
  frozen.freeze();
  t.after(() => frozen.thaw());
  await waitFor("a call to meet it", async () => (await internal().exec(randomJob())).status === 503);
  const before = await other.answered("Authorize");
  for (let call = 0; call < 4; ++call) expectResult(await internal().exec(randomJob()));
  assert.equal(await other.answered("Authorize"), before + 4);
  frozen.thaw();
  await reach(frozen);
});

test("SIGTERM fails the probes, and lets open calls finish", async (t) => {
  const job = new PausedJob();
  const reply = internal().exec(job.request);
  await job.running();
  const stopping = [cluster.pair("gateway")[0], ...cluster.pair("executor")];
  t.after(() => Promise.all(stopping.map((replica) => replica.start())).then(() => cluster.ready()));
  const exits = stopping.map((replica) => replica.stop());
  await waitFor("all three to begin", () => stopping.every(({ log }) => log.includes('"stopping"')));
  const probe = (service: string) =>
    grpcurl(String(stopping[0].settings.health_listen), "grpc.health.v1.Health/Check", { service });
  await waitFor("/readyz to fail", async () => (await orLost(cluster.gateway(0).get("/readyz")))?.status !== 200);
  assert.equal((await probe("")).json.status, "NOT_SERVING");
  assert.equal((await probe("liveness")).json.status, "SERVING");

  expectResult(await job.finish(reply), { success: true });
  assert.deepEqual(await Promise.all(exits), [0, 0, 0]);
});

test("a rolling restart under load fails no call after its retry", async (t) => {
  const shoppers = new Shoppers(cluster, { seed: 1, timeoutMs: 60_000, pauseMs: 1000, racing: 0 });
  await shoppers.during(6, async () => {
    for (const replica of cluster.replicas) {
      assert.equal(await replica.stop(), 0);
      await replica.start();
      if (replica.service !== "gateway") for (const turn of [0, 1]) await reach(replica, turn);
      const begun = shoppers.purchases.slice();
      await waitFor("open calls to end", () => begun.every(({ results }) => results.length > 0));
    }
  });

  const { purchases } = shoppers;
  const retried = purchases.map(({ setbacks }) => setbacks).filter(({ length }) => length > 0);
  t.diagnostic(`${purchases.length} paid calls; retried: ${retried.join(" ") || "none"}`);
  assert.deepEqual(retried.filter(({ length }) => length > 1), []);
  expectEveryReceipt(await settle(cluster), purchases);
  await expectOneChargeEach(cluster, purchases);
});

/** It takes the types from the protos, since reflection may be shut. */
function callAs(flags: string[], replica: Replica, method: string, request = {}, proto: string = replica.service) {
  const types = ["-import-path", join(import.meta.dirname, "../protos"), "-proto", `tollbox/${proto}/v1/${proto}.proto`];
  const server = flags.includes("-plaintext") ? [] : ["-cacert", certificate("ca.crt"), "-servername", `${replica.service}.tollbox.internal`];
  const call = ["-d", JSON.stringify(request), replica.address, `tollbox.${proto}.v1.${method}`];
  return run("grpcurl", [...types, ...server, "-connect-timeout", "3", ...flags, ...call]);
}

/** The gRPC code that an empty request gets inside a batch, or that ends the stream. */
async function codeInBatch(flags: string[], replica: Replica, method: string): Promise<number> {
  const calls = [{ id: 1, method: `/tollbox.${replica.service}.v1.${method}` }];
  const { exitCode, stdout } = await callAs(flags, replica, "BatchService/Exchange", { calls }, "batch");
  return exitCode === 0 ? (JSON.parse(stdout) as { replies: [{ code: number }] }).replies[0].code : Number(exitCode) - 64;
}
const as = (name: string, folder = cluster.certificates) => ["-cert", join(folder, `${name}.crt`), "-key", join(folder, `${name}.key`)];

test("without the right certificate, nobody can call the executor or append to the ledger", async () => {
  const [invalidArgument, permissionDenied] = [3, 7];
  const foreign = join(cluster.folder, "foreign");
  await makeCertificates(foreign);
  const rules = [
    ["executor", "ExecutorService/RunJob", "gateway", ["payment", "ledger", "executor"]],
    ["ledger", "LedgerService/AppendJob", "gateway", ["payment", "iam", "executor"]],
    ["ledger", "LedgerService/AppendEvent", "gateway", ["payment"]],
    ["ledger", "LedgerService/AppendSettlement", "payment", ["gateway", "executor"]],
    ["payment", "PaymentService/GetQuote", "gateway", ["executor"]],
    ["iam", "AccessService/CreateKey", "gateway", ["executor"]],
  ] as const;
  await Promise.all(
    rules.map(async ([service, method, rightful, others]) => {
      const [replica] = cluster.pair(service);
      // The handler itself finds fault with the empty request.
      assert.match((await callAs(as(rightful), replica, method)).stderr, /InvalidArgument/, method);
      assert.equal(await codeInBatch(as(rightful), replica, method), invalidArgument, method);
      for (const other of others) {
        assert.equal(await codeInBatch(as(other), replica, method), permissionDenied, `${method} as ${other}`);
        assert.match((await callAs(as(other), replica, method)).stderr, new RegExp(`PermissionDenied[^]*only to ${rightful}`));
      }
    }),
  );
  const strangers = [["-plaintext"], [], as("gateway", foreign)];
  const tries = rules.slice(0, 2).flatMap(([service, method]) => strangers.map((flags) => callAs(flags, cluster.pair(service)[0], method)));
  for (const { stderr } of await Promise.all(tries)) assert.match(stderr, /Failed to dial|Code: Unavailable/);
});

test("a caller refuses a server that bears another service's certificate", async (t) => {
  const [gateway] = cluster.pair("gateway");
  const config = readFileSync(gateway.configFile, "utf8");
  const restartWith = async (text: string) => {
    await gateway.stop();
    writeFileSync(gateway.configFile, text);
    await gateway.start();
  };
  t.after(() => restartWith(config).then(() => cluster.ready()));
  const misled = { gateway: { ledger_address: cluster.pair("executor")[0].address } };
  await restartWith(JSON.stringify(mergeConfigs(JSON.parse(config), misled)));

  expectProblem(await cluster.gateway(0).get("/log/checkpoint"), 503, "unavailable");
  assert.match(gateway.log.slice(-2000), /Hostname Verification Check failed/);
});

test("a service will not start exposed, or with a certificate that cannot work", async () => {
  const [iam] = cluster.pair("iam");
  const refusals: [Config, RegExp][] = [
    // Loopback, in a form that the service does not know to be so.
    [{ mtls: false, listen: "[::ffff:127.0.0.2]:1" }, /anyone who can reach/],
    [{ mtls: { key_file: certificate("ledger.key") } }, /ledger.key is not the key of/],
    [{ mtls: { cert_file: certificate("ledger.crt"), key_file: certificate("ledger.key") } }, /must bear the DNS name iam.tollbox.internal/],
    [{ mtls: { ca_file: certificate("ledger.crt") } }, /chain to/],
    [{ mtls: { ca_file: certificate("ca.key") } }, /must hold whole certificates/],
  ];
  for (const [changes, complaint] of refusals) {
    const { exitCode, stderr } = await runWith(iam, changes);
    assert.equal(exitCode, 78, stderr);
    assert.match(stderr, complaint);
  }
});

test("certificates reload, a broken file is passed over, and the authority can be replaced", async () => {
  const [ledger] = cluster.pair("ledger");
  const read = (name: string) => readFileSync(certificate(name), "utf8");
  const served = async () => {
    const [host, port] = ledger.address.split(":");
    const options = { host, port: Number(port), servername: "ledger.tollbox.internal", ALPNProtocols: ["h2"] };
    const socket = connect({ ...options, ca: read("ca.crt"), cert: read("gateway.crt"), key: read("gateway.key") });
    return once(socket, "secureConnect").then(() => socket.getPeerX509Certificate()?.serialNumber, () => undefined).finally(() => socket.destroy());
  };
  const first = await served();
  assert.ok(first);
  writeFileSync(certificate("ledger.crt"), read("ledger.crt").slice(0, 200));
  await waitFor("the warning", () => ledger.log.includes("keeping the last good certificate"));
  assert.equal(await served(), first);

  await run("rm", [certificate("ca.crt")]);
  await makeCertificates(cluster.certificates);
  await waitFor("the new certificate", async () => (await served()) === new X509Certificate(read("ledger.crt")).serialNumber);
  // Its callers must now connect anew, with new certificates and a new root of their own.
  await ledger.stop();
  await ledger.start();
  await reach(ledger);
});

test("each database role can read its own schema and no other", async () => {
  await cluster.applyRoles();
  for (const role of servicesWithDatabase) {
    const ask = (statement: string) => psql(cluster.databaseUrl(role), statement);
    for (const schema of servicesWithDatabase) {
      const answer = await ask(`SELECT * FROM ${schema}.migrations`).catch(String);
      assert.match(answer, schema === role ? /^001_/m : /permission denied for schema/);
    }
    await assert.rejects(ask("CREATE SCHEMA more"), /permission denied/);
  }
});

test("the roles take over schemas that one shared role made", async () => {
  await cluster.applyRoles(cluster.about.databaseUrl);
  const strays = `SELECT count(*) FILTER (WHERE relowner::regrole::text <> 'tollbox_' || nspname), count(*) > 20
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE nspname IN ('payment', 'iam', 'ledger')`;
  assert.equal(await psql(cluster.about.databaseUrl, strays), "0|t");
});

test("with migrate off, a service names the step that is missing and changes nothing", async () => {
  await cluster.sql("CREATE DATABASE empty");
  const database_url = cluster.databaseUrl().replace("/cluster", "/empty");
  const [iam] = cluster.pair("iam");
  const refused = await runWith(iam, { database_url });
  assert.equal(refused.exitCode, 78);
  assert.match(refused.stderr, /lacks 001_keys.sql.*--migrate/);

  const migrated = await runWith(iam, { database_url, mtls: { key_file: "absent" } }, "--migrate");
  assert.equal(migrated.exitCode, 0, migrated.stderr);
  assert.match(migrated.stderr, /001_keys.sql/);
});
