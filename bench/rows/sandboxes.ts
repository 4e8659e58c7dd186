import assert from "node:assert/strict";

import { checkReceipts } from "../checks.ts";
import { timeColdStarts, type Traffic } from "../cold/cold-start.ts";
import { barePython, bubblewrap, withRunsc } from "../cold/programs.ts";
import { callOf, gvisorJob, type Job, pythonJob, shellJob } from "../jobs.ts";
import { timeLoad } from "../load/timed.ts";
import { Meter } from "../meters/meter.ts";
import { atLeast, atMost, type Contest, p50, type Pace, rate, type Row, type Turn } from "../row.ts";
import { withStack } from "../tollbox.ts";

/** Each receipt must name a launcher that fits. */
function timeByKey(job: () => Job, launcher: RegExp, traffic: Traffic, pace: Pace): Promise<Turn> {
  return withStack(async (stack) => {
    const key = { "X-API-Key": stack.about.internalApiKey };
    const load = { url: stack.about.gatewayUrl, ...traffic, next: () => callOf(job(), key) };
    const { exchanges, ...turn } = await timeLoad(load, Meter.ofTollbox(stack), pace);
    for (const receipt of await checkReceipts(stack, exchanges, "internal")) {
      assert.match(String(receipt.launcher), launcher);
    }
    return turn;
  });
}

/** Cold starts have no pool to run dry, so a long turn tells no more of them than this. */
const longestColdSeconds = 8;

const python = (traffic: Traffic) => (pace: Pace): Contest => ({
  tollbox: () => timeByKey(pythonJob, /^zygote$/, traffic, pace),
  baseline: () => timeColdStarts(barePython(), traffic, { ...pace, seconds: Math.min(pace.seconds, longestColdSeconds) }),
});

const shell = (traffic: Traffic) => (pace: Pace): Contest => ({
  tollbox: () => timeByKey(shellJob, /^namespaces$/, traffic, pace),
  baseline: () => timeColdStarts(bubblewrap(), traffic, pace),
});

const gvisor = (traffic: Traffic) => (pace: Pace): Contest => ({
  tollbox: () => timeByKey(gvisorJob, /^gvisor$/, traffic, pace),
  baseline: () => withRunsc((runsc) => timeColdStarts(runsc, traffic, pace)),
});

export const sandboxRows: Row[] = [
  {
    name: "python-one",
    work: "The Python route by key, one client",
    baseline: "Starting `python3` with the 12 imports, in no sandbox",
    figures: [p50(atMost(0.25))],
    seconds: 2,
    open: python({ connections: 1 }),
  },
  {
    name: "python-sustained",
    work: "The Python route by key, two at a time",
    baseline: "Starting `python3` with the 12 imports, two at a time",
    figures: [rate(atLeast(5))],
    seconds: 30,
    open: python({ connections: 2 }),
  },
  {
    name: "shell",
    work: "`/exec` of `echo hi` by key, 20 calls a second",
    baseline: "Cold bubblewrap with the same `bash -c`, image, filter and cgroups",
    figures: [p50(atMost(1))],
    seconds: 3,
    open: shell({ connections: 1, perSecond: 20 }),
  },
  {
    name: "gvisor-one",
    work: "`sandbox.run` of Python by key, 2 calls a second",
    baseline: "A cold `runsc run` of the same script",
    figures: [p50(atMost(0.15))],
    seconds: 4,
    open: gvisor({ connections: 1, perSecond: 2 }),
  },
  {
    name: "gvisor-sustained",
    work: "`sandbox.run` of Python by key, two at a time",
    baseline: "Cold `runsc run`, two at a time",
    figures: [rate(atLeast(1))],
    seconds: 6,
    open: gvisor({ connections: 2 }),
  },
];
