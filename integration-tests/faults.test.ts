// Two replicas of everything, under paying clients that retry, while parts are killed and frozen.
// The seed fixes the faults and each client's choices, though not how they interleave.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { useCluster } from "./harness/cluster.ts";
import { orLost, run, services, waitFor } from "./harness/index.ts";
import {
  expectEveryLineOnce,
  expectEveryReceipt,
  expectOneChargeEach,
  expectOneHistory,
  expectTheMoneyToAddUp,
  settle,
} from "./harness/reckoning.ts";
import type { Replica } from "./harness/replica.ts";
import { objectsIn } from "./harness/saves.ts";
import { seeded, Shoppers } from "./harness/shoppers.ts";

const seed = Number(process.env.TOLLBOX_TEST_SEED ?? 1);
const plan = process.env.TOLLBOX_TEST_LONG
  ? { calls: 20_000, rounds: 18, clients: 24, longestMs: 12_000, timeout: 3_600_000 }
  : { calls: 250, rounds: 1, clients: 8, longestMs: 4000, timeout: 280_000 };
const faultsAtOnce = 3;

const cluster = await useCluster({
  payment: { lease: "3s", settle_timeout: "3s", allowances: { redeem_after: "2s" } },
  iam: { executor_silence: "3s" },
  executor: { sessions: plan.clients },
});

interface Fault {
  name: string;
  /** One fault at a time has each target. */
  target: string;
  inflict(): Promise<void>;
}

/** One of each kind, in a random order. A few outlast the leases, pings and database timeouts. */
function dealFaults(random: () => number): Fault[] {
  const pick = (pair: Replica[]) => pair[Math.floor(2 * random())];
  const lasting = (name: string, target: string, begin: () => unknown, end: () => unknown): Fault => {
    const ms = Math.round(200 + plan.longestMs * random() ** 3);
    const inflict = async () => {
      await begin();
      await sleep(ms);
      await end();
    };
    return { name: `${name} ${target} for ${ms} ms`, target, inflict };
  };
  const lift = () => cluster.chainTap.reset();
  const faults = [
    ...services.flatMap((service) => {
      const [killed, frozen] = [pick(cluster.pair(service)), pick(cluster.pair(service))];
      return [
        lasting("SIGKILL", killed.name, () => killed.stop("SIGKILL"), () => killed.start()),
        lasting("SIGSTOP", frozen.name, () => frozen.freeze(), () => frozen.thaw()),
      ];
    }),
    ...(["SIGINT", "SIGQUIT"] as const).map((signal) => ({
      name: `${signal} postgres`,
      target: "postgres",
      inflict: () => cluster.database.restart(signal),
    })),
    { name: "switch over postgres", target: "postgres", inflict: () => cluster.database.switchOver() },
    lasting("SIGSTOP", "postgres", () => cluster.database.freeze(), () => cluster.database.thaw()),
    lasting("SIGSTOP", "chain", () => cluster.signalChain("SIGSTOP"), () => cluster.signalChain("SIGCONT")),
    lasting("cut off", "chain", () => cluster.chainTap.drop("before", "*"), lift),
    lasting("lose sends' answers from", "chain", () => cluster.chainTap.drop("after", "eth_sendRawTransaction"), lift),
  ];
  const shuffled = faults.map((fault) => [random(), fault] as const).sort(([a], [b]) => a - b);
  return shuffled.map(([, fault]) => fault);
}

/** Spreads the faults over the calls, so that each meets traffic however slow the machine is. */
async function inflictAll(faults: Fault[], shoppers: Shoppers): Promise<void> {
  const underWay = new Map<string, Promise<unknown>>();
  const reach = async (calls: number) => {
    while (shoppers.finished < calls) {
      const before = shoppers.finished;
      await waitFor("a purchase to finish", () => shoppers.over || shoppers.finished > before);
      assert.ok(!shoppers.over);
    }
  };
  try {
    for (const [index, fault] of faults.entries()) {
      await reach((plan.calls * (index + 1)) / (faults.length + 1));
      await underWay.get(fault.target);
      if (underWay.size >= faultsAtOnce) await Promise.race(underWay.values());
      underWay.set(fault.target, fault.inflict().then(() => underWay.delete(fault.target)));
    }
  } finally {
    await Promise.all(underWay.values());
  }
  await reach(plan.calls);
}

/** Collects the checkpoints that both gateways hand out, until it is told to stop. */
function watchCheckpoints(t: TestContext): Set<string> {
  const notes = new Set<string>();
  let turn = 0;
  const timer = setInterval(() => {
    const asked = cluster.gateway(turn++).get("/log/checkpoint");
    void orLost(asked).then((reply) => reply?.status === 200 && notes.add(reply.text));
  }, 100);
  t.after(() => clearInterval(timer));
  return notes;
}

async function expectNoSandboxLeft(shoppers: Shoppers): Promise<void> {
  await waitFor("every job's processes to end", () => shoppers.straggler.pids().length === 0);
  const executors = cluster.pair("executor");
  for (const executor of executors) assert.equal(await executor.stop(), 0);
  const ours = executors.flatMap(({ pids }) => pids.map((pid) => `/tollbox-sandboxes-${pid}-`));
  const { stdout } = await run("find", ["/sys/fs/cgroup", "-name", "tollbox-sandboxes-*", "-prune"]);
  assert.deepEqual(stdout.split("\n").filter((group) => ours.some((name) => group.includes(name))), []);
}

function tally(names: string[]): string {
  return [...Map.groupBy(names, String)].map(([name, all]) => `${all.length} ${name}`).join(", ") || "none";
}

test("no fault loses a cent, a receipt or a write", { timeout: plan.timeout }, async (t) => {
  const random = seeded(seed);
  const faults = Array.from({ length: plan.rounds }, () => dealFaults(random)).flat();
  const shoppers = new Shoppers(cluster, { seed, timeoutMs: 6000, pauseMs: 250, racing: 0.15, varied: true });
  const seen = watchCheckpoints(t);

  await shoppers.during(plan.clients, () => inflictAll(faults, shoppers));

  const { purchases, tenancies } = shoppers;
  const setbacks = purchases.flatMap((each) => each.setbacks);
  t.diagnostic(`seed ${seed}: ${purchases.length} paid calls, ${faults.length} faults, ${seen.size} checkpoints`);
  t.diagnostic(`bought: ${tally(purchases.map(({ operation }) => operation))}`);
  const steps = tenancies.flatMap((each) => each.steps);
  const forks = tenancies.filter(({ forkedAt }) => forkedAt);
  t.diagnostic(`${tenancies.length} sessions, ${forks.length} of them forks: ${tally(steps.map(({ kind }) => kind))}`);
  t.diagnostic(`rolled back at: ${tally(steps.filter(({ rolledBack }) => rolledBack).map(({ kind }) => kind))}`);
  t.diagnostic(`setbacks: ${tally(setbacks)}`);
  assert.ok(setbacks.length > 0 && seen.size > faults.length, "the faults and the watch must bite");
  assert.ok(forks.length > 0);

  await cluster.ready();
  seen.add((await cluster.gateway(0).get("/log/checkpoint")).text);
  const notes = [...seen];
  const entries = await settle(cluster);
  await expectOneChargeEach(cluster, purchases);
  expectEveryReceipt(entries, purchases);
  expectOneHistory(entries, notes, cluster.about.logKey);
  expectEveryLineOnce(tenancies);

  const returns = await expectTheMoneyToAddUp(cluster, shoppers);
  t.diagnostic(`${returns.refunded.size} refunds; owed: ${tally([...returns.owed.values()].map(({ detail }) => detail))}`);
  // A snapshot whose gateway died before it was committed keeps its room for an hour.
  await cluster.sql("UPDATE iam.snapshots SET expires_at = expires_at - interval '1 hour' WHERE digest = ''");
  await waitFor("the store to be empty", () => objectsIn(cluster.store).length === 0);
  await expectNoSandboxLeft(shoppers);
});
