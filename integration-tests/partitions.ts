// What partitions.test.ts runs in its own network. Each of two machines has one replica of every
// service, and PostgreSQL and the callers are elsewhere.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { useCluster } from "./harness/cluster.ts";
import {
  atOnce,
  type Client,
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  patienceMs,
  PausedJob,
  randomJob,
  retrying,
  Sleeper,
  waitFor,
} from "./harness/index.ts";
import { hosts, Network } from "./harness/network.ts";
import {
  expectEveryLineOnce,
  expectEveryReceipt,
  expectOneChargeEach,
  expectTheMoneyToAddUp,
  settle,
} from "./harness/reckoning.ts";
import { Secrets } from "./harness/secrets.ts";
import { ok, Session } from "./harness/sessions.ts";
import { Shoppers } from "./harness/shoppers.ts";

const network = await Network.create();
const cluster = await useCluster(
  { payment: { lease: "3s", allowances: { redeem_after: "2s" } }, iam: { executor_silence: "5s" }, executor: { sessions: 8 } },
  network,
);
const { first, second, database } = hosts;
const callers = "127.0.0.1";
const internal = (turn: number) => cluster.gateway(turn).with({ "X-API-Key": cluster.about.internalApiKey });

/** Each gateway uses every replica again. */
async function expectWhole(): Promise<void> {
  const methods = { payment: "Hold", iam: "Authorize", executor: "RunJob", ledger: "AppendJob" };
  for (const turn of [0, 1]) {
    const counts = () => Promise.all(Object.entries(methods).flatMap(([service, method]) => cluster.pair(service).map((each) => each.answered(method))));
    const before = await counts();
    await waitFor(`gateway ${turn} to reach every replica`, async () => {
      await internal(turn).with({ "Idempotency-Key": randomUUID() }).exec(randomJob());
      return (await counts()).every((count, index) => count > before[index]);
    });
  }
}

/** Waits until the client gets eight results in a row, which is no luck. It may be refused until then. */
function expectService(client: Client): Promise<unknown> {
  return waitFor("calls to keep away from what is cut off", async () => {
    const replies = await atOnce(8, () => client.with({ "Idempotency-Key": randomUUID() }).exec(randomJob()));
    const refused = replies.filter(({ status }) => status !== 200);
    for (const reply of refused) expectProblem(reply, 503, "unavailable");
    return refused.length === 0;
  });
}

/** A session on the second machine's executor, as a function of the gateway to go through. */
async function startOnSecond(): Promise<(turn: number) => Session> {
  const opened = () => cluster.pair("executor")[1].answered("OpenSession");
  const before = await opened();
  const session = await waitFor("a session on the second machine", async () => {
    const started = await Session.start({ secrets: new Secrets() }, internal(0));
    if ((await opened()) > before) return started;
    await started.stop();
  });
  // Commands and files each have a connection of their own, whose first use may show that it was cut.
  for (const through of [0, 1].map((turn) => session.as(internal(turn)))) {
    ok(await retrying(() => through.exec("true")));
    ok(await retrying(() => through.send("PUT", "/files/note", "")));
  }
  return (turn) => session.as(internal(turn));
}

// First, since its reckoning takes every charge on the chain for one of its own.
test("under load, no partition loses a cent, a receipt or a write, or leaves a caller unanswered", async (t) => {
  const shoppers = new Shoppers(cluster, { seed: 1, timeoutMs: patienceMs, pauseMs: 250, racing: 0.15, varied: true });
  const setbacks = () => shoppers.purchases.flatMap((each) => each.setbacks);
  const sell = (count: number, goal = shoppers.finished + count) => waitFor("more sales", () => shoppers.finished >= goal);
  const partitions = [
    [[first, second]],
    [[second, database]],
    [[first, database], [first, second]],
  ];
  await shoppers.during(8, async () => {
    for (const pairs of partitions) {
      await sell(10);
      const before = setbacks().length;
      await network.cut(pairs, async () => {
        await waitFor("a purchase to meet the partition", () => setbacks().length > before);
        await sell(10);
      });
    }
    await sell(10);
  });
  const { purchases, tenancies } = shoppers;
  t.diagnostic(`${purchases.length} paid calls, ${tenancies.length} sessions, and ${setbacks().length} setbacks`);
  assert.ok(!setbacks().includes("lost"));

  await expectWhole();
  const entries = await settle(cluster);
  await expectOneChargeEach(cluster, purchases);
  expectEveryReceipt(entries, purchases);
  expectEveryLineOnce(tenancies);
  await expectTheMoneyToAddUp(cluster, shoppers);
});

test("with PostgreSQL out of reach, calls get a free 503, and the same payments work afterwards", async () => {
  const wallet = await cluster.wallet();
  const job = new PausedJob();
  const [underWay, ...later] = await atOnce(3, async (turn) => cluster.gateway(turn).with(await wallet.sign()));
  const running = underWay.exec(job.request);
  await job.running();

  await network.cut([[first, database], [second, database]], async () => {
    const replies = await job.finish(Promise.all([running, ...later.map((client) => client.exec(job.request))]));
    for (const reply of replies) expectProblem(reply, 503, "unavailable");
    for (const turn of [0, 1]) await waitFor("/readyz to fail", async () => (await cluster.gateway(turn).get("/readyz")).status === 503);
    await expectCharges(wallet);
  });

  await expectWhole();
  for (const client of [underWay, ...later]) expectResult(await job.finish(retrying(() => client.exec(job.request))), { charged: true });
  await expectCharges(wallet, 1, 1, 1);
});

test("replicas that lose PostgreSQL are left out, and both gateways serve from the rest", async () => {
  await network.cut([[second, database]], async () => {
    for (const service of ["payment", "iam", "ledger"]) {
      await waitFor(`${service} to notice`, async () => (await cluster.pair(service)[1].metric("tollbox_postgres_up")) === 0);
    }
    for (const turn of [0, 1]) await expectService(internal(turn));
  });
  await expectWhole();
});

test("a job on an executor that is cut off gets a free 503 and is ended, and a retry runs on the other", async () => {
  const wallet = await cluster.wallet();
  const slotsInUse = () => cluster.pair("executor")[1].metric("tollbox_executor_slots_in_use");
  const charges: number[] = [];
  const { job, paying, running } = await waitFor("a job on the second machine", async () => {
    const [job, paying] = [new PausedJob(), cluster.gateway(0).with(await wallet.sign())];
    const running = paying.exec(job.request);
    await job.running();
    if (await slotsInUse()) return { job, paying, running };
    expectResult(await job.finish(running));
    charges.push(1);
  });

  await network.cut([[first, second]], async () => {
    expectProblem(await running, 503, "unavailable");
    await expectCharges(wallet, ...charges);
    await waitFor("the executor to end the job", async () => (await slotsInUse()) === 0);
    expectResult(await job.finish(retrying(() => paying.exec(job.request))), { charged: true });
    for (const turn of [0, 1]) await expectService(internal(turn));
  });
  await expectWhole();
  await expectCharges(wallet, ...charges, 1);
});

test("a session that one gateway cannot reach goes on through the other, and keeps its processes", async () => {
  const [through, sleeper] = [await startOnSecond(), new Sleeper()];
  await through(0).spawn(sleeper.command);
  await through(0).write("note", "before\n");

  await network.cut([[first, second]], async () => {
    for (const turn of [0, 1]) await expectService(internal(turn));
    expectProblem(await through(0).exec("echo refused >> note"), 503, "unavailable");
    expectResult(await retrying(() => through(1).exec("echo during >> note")), { success: true });
  });
  await expectWhole();
  expectResult(await retrying(() => through(0).exec("cat note")), { stdout: "before\nduring\n" });
  assert.equal(sleeper.pids().length, 1);
  await through(0).stop();
});

test("a machine that is cut off from everything loses its session, and changes nothing when it is back", async () => {
  const [through, sleeper] = [await startOnSecond(), new Sleeper()];
  const session = through(0);
  await session.write("note", "saved\n");
  await session.pause();
  await session.resume();
  await session.spawn(`${sleeper.command} & while :; do echo stale >> trail; sleep 0.2; done`);
  await waitFor("it to run", () => sleeper.pids().length === 1);

  await network.cut([[second, first], [second, database], [second, callers]], async () => {
    await waitFor("the session to be given up", async () => (await session.send("GET")).json.state === "paused");
    const told = await retrying(() => session.exec("true"));
    expectProblem(told, 409, "session_rolled_back");
    expectFields(told.json, { cause: "executor_lost" });
    ok(await retrying(() => session.post("/resume")));
    await session.run("rm -f trail; echo moved >> note");
  });
  await expectWhole();
  await waitFor("the old sandbox to close", () => sleeper.pids().length === 0);
  expectResult(await retrying(() => through(1).exec("ls; cat note")), { stdout: "note\nsaved\nmoved\n" });
  await session.stop();
});

test("after all that, the books balance", async () => {
  await settle(cluster);
  expectFields(await cluster.audit(), { balanced: true });
});
