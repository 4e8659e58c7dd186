// One-shot jobs, against starting a program for each.

import type { Stack } from "../../integration-tests/harness/stack.ts";
import { checkLauncher, checkReceipts } from "../checks.ts";
import { type Program, timeColdStarts, type Traffic } from "../cold/cold-start.ts";
import { barePython, bubblewrap } from "../cold/programs.ts";
import { Runsc } from "../cold/runsc.ts";
import type { Defer } from "../cleanup.ts";
import { callOf, gvisorJob, type Job, pythonJob, shellJob, sumScript } from "../jobs.ts";
import { timeLoad } from "../load/timed.ts";
import { Meter } from "../meters/meter.ts";
import { atLeast, atMost, p50, type Pace, rate, type Row, type Turn } from "../row.ts";
import { internalKey, startStack } from "../tollbox.ts";

/** Each receipt must name that launcher. */
export async function timeByKey(stack: Stack, job: () => Job, launcher: string, traffic: Traffic, pace: Pace): Promise<Turn> {
  const load = { url: stack.about.gatewayUrl, ...traffic, next: () => callOf(job(), internalKey(stack)) };
  const { exchanges, ...turn } = await timeLoad(load, Meter.ofTollbox(stack), pace);
  checkLauncher(await checkReceipts(stack, exchanges, "internal"), launcher);
  return turn;
}

const against = (job: () => Job, launcher: string, cold: (defer: Defer) => Program) => (traffic: Traffic): Row["prepare"] => ({
  async tollbox({ defer }) {
    const stack = await startStack(defer);
    return (pace) => timeByKey(stack, job, launcher, traffic, pace);
  },
  baseline({ defer }) {
    const program = cold(defer);
    return (pace) => timeColdStarts(program, traffic, pace);
  },
});

function coldRunsc(defer: Defer): Program {
  const { code, output } = sumScript(1000);
  return { argv: new Runsc(defer, ["/usr/bin/python3", "-c", code]).run("{id}"), output };
}

const python = against(pythonJob, "zygote", barePython);
const shell = against(shellJob, "namespaces", bubblewrap);
const gvisor = against(gvisorJob, "gvisor", coldRunsc);

export const sandboxRows: Row[] = [
  {
    name: "python-one",
    work: "The Python route, one client",
    baseline: "Starting `python3` with the same 12 imports, in no sandbox",
    figures: [p50(atMost(0.22))],
    seconds: 1.5,
    prepare: python({ connections: 1 }),
  },
  {
    name: "python-sustained",
    work: "The same, two at a time",
    baseline: "The same, two at a time",
    figures: [rate(atLeast(3))],
    seconds: 3,
    prepare: python({ connections: 2 }),
  },
  {
    name: "shell",
    work: "`/exec` of `echo hi`, 20 calls a second",
    baseline: "Cold bubblewrap with the same image, filter and cgroups",
    figures: [p50(atMost(0.7))],
    seconds: 2,
    prepare: shell({ connections: 1, perSecond: 20 }),
  },
  {
    name: "gvisor-one",
    work: "`sandbox.run` of Python, 2 calls a second",
    baseline: "A cold `runsc run` of the same script",
    figures: [p50(atMost(0.12))],
    seconds: 3,
    prepare: gvisor({ connections: 1, perSecond: 2 }),
  },
  {
    name: "gvisor-sustained",
    work: "The same, two at a time",
    baseline: "The same, two at a time",
    figures: [rate(atLeast(1.1))],
    seconds: 4,
    prepare: gvisor({ connections: 2 }),
  },
];
