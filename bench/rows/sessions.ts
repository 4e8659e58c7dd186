// Sessions under gVisor, against gVisor by itself.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { Session } from "../../integration-tests/harness/sessions.ts";
import { services } from "../../integration-tests/harness/supervisor.ts";
import { atOnce, waitFor } from "../../integration-tests/harness/wait.ts";
import { allReceipts, checkLauncher } from "../checks.ts";
import { withCleanup } from "../cleanup.ts";
import { timeColdStarts, timeOnce } from "../cold/cold-start.ts";
import { Runsc, startIdleRunsc } from "../cold/runsc.ts";
import { e2bOn } from "../e2b.ts";
import { sessionJob, shellCommand } from "../jobs.ts";
import { timeTrials } from "../load/timed.ts";
import { Meter } from "../meters/meter.ts";
import { atMost, p50, type Row, type Turn } from "../row.ts";
import { startStack, underGvisor } from "../tollbox.ts";
import { timeByKey } from "./sandboxes.ts";

const commands = { connections: 1, perSecond: 10 };

export const sessionCommand: Row = {
  name: "session-command",
  work: "`true` in a session under gVisor, 10 calls a second",
  baseline: "`runsc exec` into a running sandbox",
  figures: [p50(atMost(0.7))],
  seconds: 2,
  prepare: {
    async tollbox({ defer }) {
      const stack = await startStack(defer, underGvisor);
      const { id } = await Session.start(stack, stack.internal);
      return (pace) => timeByKey(stack, () => sessionJob(id, "true", ""), "gvisor", commands, pace);
    },
    async baseline({ defer }) {
      const exec = await startIdleRunsc(defer);
      return (pace) => timeColdStarts({ argv: exec(["/bin/bash", "-c", "true"]), output: "" }, commands, pace);
    },
  },
};

const starts = { perSecond: 2 };

export const sessionStart: Row = {
  name: "session-start",
  work: "From `Sandbox.create` in E2B's SDK to a command's first output, under gVisor, 2 a second",
  baseline: "A cold `runsc run`, to the same output",
  figures: [p50(atMost(0.5))],
  seconds: 3,
  prepare: {
    async tollbox({ defer }) {
      const stack = await startStack(defer, underGvisor);
      const Sandbox = await e2bOn(stack);
      let started = 0;
      async function trial(): Promise<number> {
        const start = performance.now();
        let ms: number | undefined;
        const sandbox = await Sandbox.create();
        const onStdout = () => void (ms ??= performance.now() - start);
        const { exitCode, stdout } = await sandbox.commands.run(shellCommand, { onStdout });
        assert.deepEqual([exitCode, stdout, await sandbox.kill()], [0, "hi\n", true]);
        started++;
        return ms ?? NaN;
      }
      return async (pace) => {
        const turn = await timeTrials(trial, pace, { ...starts, meter: Meter.ofTollbox(stack) });
        const receipts = await allReceipts(stack);
        checkLauncher(receipts, "gvisor");
        assert.equal(receipts.length, 2 * started, "a receipt for each start and each command");
        return turn;
      };
    },
    baseline({ defer }) {
      // The SDK asks for a login shell.
      const runsc = new Runsc(defer, ["/bin/bash", "-l", "-c", shellCommand]);
      const trial = async () => (await timeOnce({ argv: runsc.run(crypto.randomUUID()), output: "hi\n" })).firstOutputMs;
      return (pace) => timeTrials(trial, pace, { ...starts, meter: Meter.ofChildren() });
    },
  },
};

const idleCount = (quick: boolean) => (quick ? 2 : 50);
/** Sessions are admitted by their limits, of which idle ones use a small part. */
const roomForIdle = { executor: { launcher: "gvisor", sessions: 50 }, gateway: { limits: { memory_mib: 128 } } };

/** Two at a time, so that none waits long for a core. */
async function inPairs<T>(count: number, work: (index: number) => Promise<T>): Promise<T[]> {
  const done: T[] = [];
  while (done.length < count) done.push(...(await atOnce(2, (index) => work(done.length + index))));
  return done;
}

/** What these parts use of one core, in percent. */
async function watchIdle(meter: Meter, parts: string[], seconds: number): Promise<Turn> {
  const start = performance.now();
  const read = await meter.start();
  await sleep(1000 * seconds);
  // /proc counts in steps of 10 ms, and a short watch may have seen none yet.
  return waitFor("any use of the CPU", async () => {
    const profile = await read((performance.now() - start) / 1000);
    const microsPerSecond = parts.reduce((sum, part) => sum + (profile.cpu[part] ?? NaN), 0);
    return microsPerSecond > 0 && { values: { cpu: microsPerSecond / 10_000 }, profile };
  });
}

export const sessionsIdle: Row = {
  name: "sessions-idle",
  work: "50 idle sessions under gVisor, with the five services and PostgreSQL",
  baseline: "50 idle `runsc` sandboxes",
  figures: [{ key: "cpu", label: "CPU", unit: "% of a core", target: atMost(0.1) }],
  // Each session's lease is renewed twice in that time.
  seconds: 10,
  mostTurns: 1,
  // The sides are never up together, since the baseline's sandboxes would crowd the cores.
  prepare: {
    tollbox: ({ quick }) => ({ seconds, warmUpSeconds }) =>
      withCleanup(async (defer) => {
        const stack = await startStack(defer, roomForIdle);
        const sessions = await inPairs(idleCount(quick), async (index) => {
          const session = await Session.start(stack, stack.internal);
          await session.run(`echo ${index} > note`);
          return session;
        });
        if (!quick) for (const session of sessions) await waitFor("a save", async () => (await session.about()).savedAt);
        await sleep(500 * warmUpSeconds);
        const turn = await watchIdle(Meter.ofTollbox(stack), [...services, "postgres", "sandboxes"], seconds);
        for (const [index, session] of sessions.entries()) {
          assert.equal((await session.about()).state, "active");
          assert.equal(await session.read("note"), `${index}\n`);
          await session.stop();
        }
        checkLauncher(await allReceipts(stack), "gvisor");
        return turn;
      }),
    baseline: ({ quick }) => ({ seconds, warmUpSeconds }) =>
      withCleanup(async (defer) => {
        await inPairs(idleCount(quick), () => startIdleRunsc(defer));
        await sleep(500 * warmUpSeconds);
        return watchIdle(Meter.ofChildren(), ["programs"], seconds);
      }),
  },
};
