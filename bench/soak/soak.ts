import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { quiet } from "../../integration-tests/harness/books.ts";
import { run, tollbox } from "../../integration-tests/harness/programs.ts";
import type { Stack } from "../../integration-tests/harness/stack.ts";
import { services } from "../../integration-tests/harness/supervisor.ts";
import { withCleanup } from "../cleanup.ts";
import { thisMachine } from "../meters/machine.ts";
import { type Footprint, footprintOf } from "../meters/processes.ts";
import { startStack } from "../tollbox.ts";
import { leastSamples } from "./flatness.ts";
import { mixOn } from "./mix.ts";
import { type SoakResult, trendsOf } from "./result.ts";
import { sessionPlaces } from "./sessions.ts";

const longestRoundSeconds = 5;

/** It reads every job, so it gets time in step with the soak's. */
async function audit(stack: Stack, minutes: number): Promise<void> {
  const start = performance.now();
  const { exitCode, stdout, stderr } = await run(tollbox, ["audit", "--data", stack.dataFolder], Math.ceil(60_000 * (1 + minutes)));
  assert.equal(exitCode, 0, stdout + stderr);
  console.error(`==> The audit was clean, and took ${Math.round((performance.now() - start) / 1000)} s`);
}

async function soakOn(stack: Stack, minutes: number): Promise<SoakResult> {
  const date = new Date().toISOString();
  const mix = await mixOn(stack);
  const samples: Record<string, Footprint[]> = {};
  const roundSeconds = Math.min(longestRoundSeconds, (60 * minutes) / leastSamples);
  const end = performance.now() + 60_000 * minutes;
  for (let round = 1; round <= leastSamples || performance.now() < end; round++) {
    await Promise.all(Object.values(mix).map((stream) => stream.round(roundSeconds)));
    // At rest, so that no call's own descriptors count, and the pool is as full in each sample.
    await sleep(200 * roundSeconds);
    for (const service of services) (samples[service] ??= []).push(footprintOf(stack.about.pids[service]));
    if (round % 12 === 0) console.error(`==> ${Math.round(process.uptime())} s: soaking`);
  }

  const jobs: Record<string, number> = {};
  for (const [kind, stream] of Object.entries(mix)) jobs[kind] = await stream.finish();
  await quiet(stack);
  await audit(stack, minutes);
  const trends = Object.fromEntries(Object.entries(samples).map(([service, own]) => [service, trendsOf(own)]));
  return { date, machine: thisMachine(), minutes, jobs, trends, samples };
}

/** Throws on a wrong reply or an audit that finds a mismatch. Whether it was flat is in the result. */
export function soak(minutes: number): Promise<SoakResult> {
  return withCleanup(async (defer) => soakOn(await startStack(defer, { executor: { sessions: sessionPlaces } }), minutes));
}
