// A gateway that is full, flooded or stalled. The test stands in for a trusted proxy.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import * as http2 from "node:http2";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { cleanAudit, quiet, sql } from "./harness/books.ts";
import { atOnce, cent, expectCharges, expectProblem, expectResult, grpcurl, PausedJob, randomJob, retrying, runJobByGrpc, useStack, waitFor } from "./harness/index.ts";

const capacity = 16;
const overload = {
  max_calls: capacity,
  max_memory_mib: 32,
  max_connections: 1024,
  client_timeout: "8s",
  failed_payments_per_minute: 3,
  free_jobs_per_hour: 4,
  free_requests_per_minute: 600,
};
const stack = await useStack({
  config: { gateway: { overload, trusted_proxies: "127.0.0.1" }, executor: { slots: 4, slots_per_caller: 4 } },
  policy: { version: "1", default: "allow", tools: { json_parse: { action: "deny" } } },
});

let clients = 0;
const newAddress = () => `2001:db8:${(++clients).toString(16)}::1`;
const newClient = () => stack.http.with({ "X-Forwarded-For": newAddress() });
const gauge = (name: string) => stack.metric("gateway", `tollbox_gateway_${name}`);
const shed = (reason: string) => gauge(`shed_total{reason="${reason}"}`);
const hashing = (input = "a") => ({ tool: { name: "hash_generate", args: { input } } });
const rows = () => sql(stack, "SELECT (SELECT count(*) FROM payment.jobs), count(*) FROM ledger.jobs");

function peakMebibytes(): number {
  const status = readFileSync(`/proc/${stack.about.pids.gateway}/status`, "utf8");
  return Math.round(Number(/VmHWM:\s+(\d+)/.exec(status)?.[1]) / 1024);
}

/** A bare connection. Only 127.0.0.1 is a proxy. */
function dial(localAddress = "127.0.0.1", url = stack.about.gatewayUrl) {
  const port = Number(new URL(url).port);
  return connect({ host: "127.0.0.1", port, localAddress }).on("error", () => undefined);
}

test("a full gateway refuses at once, and asks no service", async (t) => {
  // Once its key is known, a client may have more than its share.
  expectResult(await stack.internal.exec(randomJob()));
  await stack.reset();
  const job = new PausedJob();
  const open = atOnce(capacity, () => stack.internal.exec(job.request));
  await waitFor("it to fill", () => stack.taps.executor.count("RunJob") === capacity);

  // No job can end, so none of these waited for one.
  const wallet = await stack.wallet();
  const payment = await wallet.sign();
  const refusals = await atOnce(9 * capacity, () => newClient().with(payment).exec(randomJob()));
  for (const reply of refusals) expectProblem(reply, 503, "overloaded");
  const byGrpc = await runJobByGrpc(stack.about.grpcAddress, "exec", randomJob());
  assert.match(byGrpc.stderr, /Unavailable[^]*overloaded/);
  assert.equal(stack.taps.payment.count("Hold"), 0);
  assert.equal((await stack.http.get("/readyz")).status, 200);
  const times = [];
  while (times.length < 50) {
    const start = performance.now();
    expectProblem(await newClient().exec(randomJob()), 503, "overloaded");
    times.push(performance.now() - start);
  }
  t.diagnostic(`median refusal: ${times.sort((a, b) => a - b)[25].toFixed(1)} ms`);

  for (const reply of await job.finish(open)) expectResult(reply);
  await expectCharges(wallet);
});

test("at ten times capacity memory stays bounded, and service recovers unaided", async (t) => {
  const before = peakMebibytes();
  // Small values are the worst case: once parsed, each takes many times its size.
  const heavy = JSON.stringify({ command: "sleep 0.1", padding: Array(20_000).fill(0) });
  const light = JSON.stringify({ command: "sleep 0.1" });
  const wanted = process.env.TOLLBOX_TEST_LONG ? 1000 : 40;
  const counts = { served: 0, refused: 0 };
  await atOnce(10 * capacity, async (index) => {
    while (counts.served < wanted || counts.refused < 9 * wanted) {
      const reply = await stack.internal.exec(index % 4 ? heavy : light);
      if (reply.status === 200) expectResult(reply, { success: true });
      else expectProblem(reply, 503, "overloaded");
      ++counts[reply.status === 200 ? "served" : "refused"];
      if (reply.status !== 200) await sleep(250);
    }
  });
  const peak = peakMebibytes();
  t.diagnostic(`${counts.served} served, ${counts.refused} refused; peak ${before} -> ${peak} MiB`);
  assert.ok((await shed("memory")) > 0 && (await shed("calls")) > 0);
  // Threads' allocators keep some of what they free.
  assert.ok(peak - before < 4 * overload.max_memory_mib, `it grew by ${peak - before} MiB`);

  await waitFor("the load to go", async () => (await gauge("bytes_in_flight")) === 0);
  assert.equal(await gauge("calls_in_flight"), 0);
  const wallet = await stack.wallet();
  expectResult(await newClient().with(await wallet.sign()).exec(randomJob()), { charged: true });
});

test("slow clients are timed out, however they trickle", async (t) => {
  const [silent, heading, sending] = [dial(), dial(), dial()];
  heading.write("GET /healthz HTTP/1.1\r\nA: ");
  sending.write("POST /exec HTTP/1.1\r\nContent-Length: 100000\r\n\r\n");
  const trickle = setInterval(() => [heading, sending].forEach((socket) => socket.writable && socket.write("a")), 200);
  t.after(() => clearInterval(trickle));

  const heard = await Promise.all([silent, heading, sending].map((socket) => text(socket)));
  assert.deepEqual(heard.map((reply) => reply.slice(9, 12)), ["", "408", "408"]);
});

test("one client gets a quarter of the connections, and silent ones make way", async (t) => {
  const sockets = [];
  t.after(() => sockets.forEach((socket) => socket.destroy()));
  const ask = async (from: string) => {
    const socket = dial(from);
    sockets.push(socket);
    socket.write("GET /healthz HTTP/1.1\r\n\r\n");
    return new Promise((resolve) => socket.once("data", () => resolve(true)).once("close", () => resolve(false)));
  };
  const share = overload.max_connections / 4;
  for (const host of [2, 3, 4, 5]) {
    assert.ok((await atOnce(share, () => ask(`127.0.0.${host}`))).every(Boolean));
    assert.equal(await ask(`127.0.0.${host}`), false);
  }
  assert.ok(await ask("127.0.0.6"));
  await waitFor("an early one to go", () => sockets.slice(0, share).some(({ closed }) => closed));
  assert.equal(await shed("client_connections"), 4);
});

test("one client gets a quarter of the gRPC door's connections, and gets them back", async (t) => {
  const sockets = [];
  t.after(() => sockets.forEach((socket) => socket.destroy()));
  // The server speaks first, with its settings.
  const isTaken = (from: string) => {
    const socket = dial(from, `http://${stack.about.grpcAddress}`);
    sockets.push(socket);
    socket.write(Buffer.concat([Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), Buffer.of(0, 0, 0, 4, 0, 0, 0, 0, 0)]));
    return new Promise((resolve) => socket.once("data", () => resolve(true)).once("close", () => resolve(false)));
  };
  assert.ok((await atOnce(overload.max_connections / 16, () => isTaken("127.0.0.2"))).every(Boolean));
  assert.equal(await isTaken("127.0.0.2"), false);
  assert.ok(await isTaken("127.0.0.3"));
  sockets[0].destroy();
  await waitFor("its place to come free", () => isTaken("127.0.0.2"));
});

test("gRPC calls whose requests never end count against their client, and are timed out", async (t) => {
  const url = `http://${stack.about.grpcAddress}`;
  const client = http2.connect(url, { createConnection: () => dial("127.0.0.4", url) });
  t.after(() => client.destroy());
  const stall = async () => {
    const path = "/tollbox.gateway.v1.GatewayService/RunJob";
    const call = client.request({ ":method": "POST", ":path": path, "content-type": "application/grpc", te: "trailers" });
    call.on("error", () => undefined).resume().write(Buffer.of(0, 0, 16, 0, 0));
    let status;
    for (const event of ["response", "trailers"]) call.on(event, (fields) => (status ??= fields["grpc-status"]));
    return waitFor("its status", () => status);
  };
  const stalled = atOnce(capacity, stall);
  assert.equal((await runJobByGrpc(stack.about.grpcAddress, "exec", randomJob(), { "x-api-key": stack.about.internalApiKey })).code, "OK");
  const [deadlineExceeded, unavailable] = ["4", "14"];
  assert.deepEqual((await stalled).sort(), [...Array(0.75 * capacity).fill(unavailable), ...Array(capacity / 4).fill(deadlineExceeded)]);
});

test("a gRPC client that never reads its reply is timed out", async (t) => {
  const url = `http://${stack.about.grpcAddress}`;
  const client = http2.connect(url, { createConnection: () => dial("127.0.0.5", url), settings: { initialWindowSize: 0 } });
  t.after(() => client.destroy());
  const path = "/tollbox.gateway.v1.GatewayService/ListOperations";
  const call = client.request({ ":method": "POST", ":path": path, "content-type": "application/grpc", te: "trailers" });
  let bytes = 0;
  call.on("error", () => undefined).on("data", (piece) => (bytes += piece.length)).end(Buffer.alloc(5));
  await waitFor("it to be admitted", async () => (await gauge("calls_in_flight")) === 1);
  await waitFor("it to be cancelled", () => call.closed);
  await waitFor("its place to come free", async () => (await gauge("calls_in_flight")) === 0);
  assert.equal(bytes, 0);
});

test("failed payments stop reaching the chain, and only for their sender", async () => {
  const [broke, funded] = [await stack.wallet(0), await stack.wallet()];
  const stranger = newClient();
  for (let call = 0; call < 5; ++call) expectProblem(await stranger.exec(randomJob()), 402, "payment_required");
  const pay = async (client = stranger, wallet = broke) => client.with(await wallet.sign()).exec(randomJob());
  for (let call = 0; call < 3; ++call) expectProblem(await pay(), 402, "payment_refused");

  const holds = stack.taps.payment.count("Hold");
  expectProblem(await pay(), 429, "rate_limited", /payments from your address failed/);
  expectProblem(await stranger.post("/allowances", {}), 429, "rate_limited");
  assert.equal(stack.taps.payment.count("Hold"), holds);
  expectResult(await pay(newClient(), funded), { charged: true });
});

test("sound payments for what is denied stop writing rows", async () => {
  const [stranger, wallet] = [newClient(), await stack.wallet()];
  const denied = { tool: { name: "json_parse", args: { json: "1" } }, dryRun: false };
  const pay = async () => stranger.with(await wallet.sign({ value: 5n * cent })).post("/exec/tool", denied);
  for (let call = 0; call < 3; ++call) expectProblem(await pay(), 403, "denied");
  const before = await rows();
  expectProblem(await pay(), 429, "rate_limited");
  assert.equal(await rows(), before);
});

test("one paid call does not buy endless replays with fresh payments", async () => {
  const [stranger, wallet, request] = [newClient().with({ "Idempotency-Key": randomUUID() }), await stack.wallet(), randomJob()];
  const pay = async () => stranger.with(await wallet.sign()).exec(request);
  for (let call = 0; call < 4; ++call) expectResult(await pay(), { replayed: call > 0 });
  expectProblem(await pay(), 429, "rate_limited", /replay/);
  await expectCharges(wallet, 1);
});

test("free jobs are limited by number and by size, but not for the operator's keys", async () => {
  const [many, large] = [newClient(), newClient()];
  for (let call = 0; call < 4; ++call) expectResult(await many.post("/exec/simulate", hashing()));
  expectResult(await large.post("/exec/simulate", hashing("a".repeat(64 << 10))));

  const before = await rows();
  for (const client of [many, large]) {
    expectProblem(await client.post("/exec/simulate", hashing()), 429, "rate_limited", /free jobs/);
  }
  assert.equal(await rows(), before);
  for (let call = 0; call < 6; ++call) expectResult(await stack.internal.post("/exec/simulate", hashing()));
});

test("when strangers have used up the free jobs, the refusals are not counted as our faults", async () => {
  const simulate = () => newClient().post("/exec/simulate", hashing("a".repeat(64 << 10)));
  await waitFor("them to run out", async () => (await simulate()).status === 503);
  assert.equal(await gauge('faults_total{operation="hash_generate"}'), 0);
});

test("in three days what strangers left unpaid is deleted, but not a payment that a receipt names", async () => {
  const wallet = await stack.wallet();
  const [payment, captures] = [await wallet.sign(), stack.taps.payment.drop("before", "Capture")];
  expectProblem(await newClient().with(payment).exec(randomJob()), 503, "settlement_unknown");
  captures.lift();
  await quiet(stack);
  const unearned = () => sql(stack, `SELECT id FROM payment.charges WHERE state = 'released'
    UNION SELECT id::text FROM payment.jobs WHERE free_protocol = 'none'`);
  assert.ok((await unearned()).split("\n").length > 10);

  await sql(stack, "UPDATE payment.jobs SET alive_at = alive_at - interval '73 hours'");
  // A round begins as the service starts.
  await stack.kill("payment");
  await stack.ready();
  await waitFor("one row to be left", async () => !(await unearned()).includes("\n"));
  assert.ok((await unearned()).endsWith(payment.authorization.nonce));
  assert.equal((await cleanAudit(stack)).owedToUs.count, 1);
});

test("one client's many addresses share its place in the log of denials", async () => {
  const household = newAddress().slice(0, -1);
  const deny = (host) => stack.http.with({ "X-Forwarded-For": household + host }).post("/exec/tool", { tool: { name: "bash" } });
  let logged = 0;
  for (let host = 1; host <= 70; ++host) {
    const reply = await deny(host);
    assert.equal(reply.status, 403, reply.text);
    if (reply.json.proofHash) ++logged;
  }
  // The minute may turn once.
  assert.ok(logged >= 30 && logged <= 60, `${logged} were logged`);
});

test("free routes are limited by the address that the proxy saw", async () => {
  const address = newAddress();
  const posing = () => stack.http.with({ "X-Forwarded-For": `${newAddress()}, ${address}` });
  let refusal;
  while (!refusal) {
    refusal = (await atOnce(4, () => posing().get("/absent"))).find(({ status }) => status === 429);
  }
  expectProblem(refusal, 429, "rate_limited", /600 requests a minute/);
  assert.equal((await newClient().get("/log/checkpoint")).status, 200);
  const withKey = stack.internal.with({ "X-Forwarded-For": address });
  for (let call = 0; call < 20; ++call) assert.equal((await withKey.get("/log/checkpoint")).status, 200);
});

test("only a trusted proxy can say who the client is", async () => {
  const socket = dial("127.0.0.7");
  socket.end(`GET /absent HTTP/1.1\r\nX-Forwarded-For: 192.0.2.1\r\nX-Request-Id: posing-as-a-proxy\r\n\r\n`);
  await text(socket);
  assert.match(stack.logs()["gateway.log"], /posing-as-a-proxy.*"client":"127.0.0.7"/);
});

test("a traceparent reaches every service, by either door", async () => {
  const key = { "x-api-key": stack.about.internalApiKey };
  const traced = (id: string) => ({ ...key, "idempotency-key": id, traceparent: `00-${id}-b7ad6b7169203331-01` });
  const [byRest, byGrpc] = ["a".repeat(32), "b".repeat(32)];
  expectResult(await retrying(() => stack.http.with(traced(byRest)).exec(randomJob())));
  const job = { operation: "exec", argumentsJson: JSON.stringify(randomJob()), idempotencyKey: byGrpc };
  assert.equal((await grpcurl(stack.about.grpcAddress, "tollbox.gateway.v1.GatewayService/RunJob", job, traced(byGrpc))).code, "OK");
  for (const service of ["gateway", "payment", "iam", "executor", "ledger"]) {
    for (const id of [byRest, byGrpc]) {
      await waitFor(`${service} to log it`, () => stack.logs()[`${service}.log`].includes(`"trace_id":"${id}"`));
    }
  }
});
