import assert from "node:assert/strict";
import { type ChildProcessWithoutNullStreams, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { promisify } from "node:util";

import { programFolder } from "../../integration-tests/harness/programs.ts";
import { timings } from "../load/load.ts";
import { Meter } from "../meters/meter.ts";
import type { Pace, Turn } from "../row.ts";

export interface Program {
  argv: string[];
  /** All that it must print. */
  output: string;
  /** It gets a new cgroup, and the executor's seccomp filter at descriptor 3. */
  confined?: boolean;
}

/** How calls or starts follow each other. */
export interface Traffic {
  connections: number;
  perSecond?: number;
}

interface Report {
  micros: number;
  runs: { micros: number; exitCode: number; output: string }[];
}

export const environment = ["PATH=/usr/bin:/bin", "LANG=C.UTF-8"];

async function startRepeatedly(program: Program, traffic: Traffic, seconds: number): Promise<Report> {
  const plan = {
    argv: program.argv,
    environment,
    confined: program.confined,
    millis: Math.round(1000 * seconds),
    atOnce: traffic.connections,
    intervalMillis: traffic.perSecond && Math.round(1000 / traffic.perSecond),
  };
  const starter = join(programFolder, "cold-start");
  const { stdout, stderr } = await promisify(execFile)(starter, [JSON.stringify(plan)], { maxBuffer: 256 << 20 });
  process.stderr.write(stderr);
  const report = JSON.parse(stdout) as Report;
  for (const { exitCode, output } of report.runs) {
    assert.deepEqual({ exitCode, output }, { exitCode: 0, output: program.output });
  }
  return report;
}

/** Times a program from its start to its exit. */
export async function timeColdStarts(program: Program, traffic: Traffic, pace: Pace): Promise<Turn> {
  // One run brings its files into the page cache, and nothing else of it gets warmer.
  if (pace.warmUpSeconds > 0) await startRepeatedly(program, traffic, 0);
  const stop = await Meter.ofChildren().start();
  const { micros, runs } = await startRepeatedly(program, traffic, pace.seconds);
  const values = timings(runs.map((run) => run.micros / 1000), micros / 1e6);
  return { values, profile: await stop(runs.length) };
}

/** Its errors are copied to ours. It does not inherit that stream, since gVisor shuts down a socket that it is given. */
export function launch([program = "", ...args]: string[]): ChildProcessWithoutNullStreams {
  const child = spawn(program, args);
  child.stderr.on("data", (text: Buffer) => process.stderr.write(text));
  return child;
}

/** Runs a program once, for work that is long beside Node's own part. The clock starts when it has been executed. */
export async function timeOnce({ argv, output }: Program): Promise<{ firstOutputMs: number; ms: number }> {
  const child = launch(argv);
  const start = performance.now();
  let [printed, firstOutputMs] = ["", NaN];
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    if (!printed) firstOutputMs = performance.now() - start;
    printed += text;
  });
  await once(child, "close");
  const ms = performance.now() - start;
  assert.deepEqual({ exitCode: child.exitCode, output: printed }, { exitCode: 0, output });
  return { firstOutputMs, ms };
}
