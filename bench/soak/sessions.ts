// The soak's sessions: one that lasts, many that come back from the store, and those of E2B's SDK.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { ok, Session } from "../../integration-tests/harness/sessions.ts";
import type { Stack } from "../../integration-tests/harness/stack.ts";
import { e2bOn } from "../e2b.ts";
import type { Stream } from "./stream.ts";

/** The executor's. With as many sessions paused, the oldest has always lost its sandbox. */
export const sessionPlaces = 8;

/** Visits once a second, and gives how often it did. */
async function eachSecond(seconds: number, visit: () => Promise<void>): Promise<number> {
  let visits = 0;
  for (const end = performance.now() + 1000 * seconds; visits === 0 || performance.now() < end; visits++) {
    await Promise.all([visit(), sleep(1000 * Math.min(1, seconds))]);
  }
  return visits;
}

/** Runs a command, and checks what it printed and its receipt. */
async function expectOutput(stack: Stack, session: Session, command: string, output: string): Promise<void> {
  const reply = await session.exec({ command });
  assert.equal(reply.json.stdout, output, reply.text);
  await stack.verify({ command }, reply, "sandbox_exec");
}

/** Each second it takes a file of 1 MiB, copies it and gives the copy back. After each round it is paused and resumed. */
export async function lastingSession(stack: Stack): Promise<Stream> {
  const session = await Session.start(stack, stack.internal);
  let jobs = 1;
  async function visit(): Promise<void> {
    const content = randomBytes(1 << 20);
    await session.write("in", content);
    await expectOutput(stack, session, "cp in out; wc -c < out", `${content.length}\n`);
    assert.ok(content.equals(await session.download("out")), "the file came back changed");
  }
  return {
    async round(seconds) {
      jobs += await eachSecond(seconds, visit);
      // Each resume takes a minute of its time.
      if (Number((await session.pause()).secondsLeft) < 600) {
        ok(await session.extend());
        jobs++;
      }
      await session.resume();
    },
    finish: () => session.stop().then(() => jobs),
  };
}

/** Each second one is started, given a file and paused, and the oldest is resumed from the store, read and stopped. */
export async function storedSessions(stack: Stack): Promise<Stream> {
  const paused: { session: Session; note: string }[] = [];
  let jobs = 0;
  async function store(): Promise<void> {
    const session = await Session.start(stack, stack.internal);
    const note = randomBytes(4096).toString("hex");
    await session.write("note", note);
    await session.pause();
    paused.push({ session, note });
    jobs++;
  }
  async function visit(): Promise<void> {
    await store();
    const { session, note } = paused.shift() ?? assert.fail();
    assert.equal((await session.resume()).processesKept, false, "it did not come from the store");
    await expectOutput(stack, session, "cat note", note);
    assert.equal((await session.stop()).state, "stopped");
    jobs++;
  }
  while (paused.length < sessionPlaces) await store();
  return {
    round: async (seconds) => void (await eachSecond(seconds, visit)),
    finish: () => Promise.all(paused.map(({ session }) => session.stop())).then(() => jobs),
  };
}

/** Each second one is created, given a file, asked for it by a command and killed. */
export async function e2bSandboxes(stack: Stack): Promise<Stream> {
  const Sandbox = await e2bOn(stack);
  let visits = 0;
  async function visit(): Promise<void> {
    const sandbox = await Sandbox.create();
    const note = randomBytes(16).toString("hex");
    await sandbox.files.write("note", note);
    assert.equal((await sandbox.commands.run("cat note")).stdout, note);
    await sandbox.kill();
  }
  return {
    round: async (seconds) => void (visits += await eachSecond(seconds, visit)),
    finish: () => Promise.resolve(2 * visits),
  };
}
