import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { Session } from "../../integration-tests/harness/sessions.ts";
import type { Stack } from "../../integration-tests/harness/stack.ts";
import { checkAnswers, checkReceipts } from "../checks.ts";
import { callOf, gvisorJob, hashJob, type Job, type JobCall, pythonJob, shellJob } from "../jobs.ts";
import { drive, type Exchange, type Load } from "../load/load.ts";
import { checkCharges, Payers } from "../payers.ts";
import { grantAllowance } from "../rows/allowance.ts";

/** One kind of work in the mix. */
export interface Stream {
  round: (seconds: number) => Promise<void>;
  /** Makes the checks that wait for the end, and gives the number of jobs. */
  finish: () => Promise<number>;
}

function calls<C extends JobCall>(stack: Stack, protocol: string, load: Omit<Load<C>, "url">) {
  const all: Exchange<C>[] = [];
  return {
    all,
    async round(seconds: number) {
      const { exchanges } = await drive({ url: stack.about.gatewayUrl, ...load }, seconds);
      checkAnswers(exchanges);
      all.push(...exchanges);
    },
    finish: async () => (await checkReceipts(stack, all, protocol)).length,
  };
}

async function payments(stack: Stack): Promise<Stream> {
  const [connections, perSecond] = [4, 2];
  const payers = new Payers(stack, connections);
  await payers.fund(stack);
  const paid = calls(stack, "x402", { connections, perSecond, next: payers.dealer() });
  return {
    async round(seconds) {
      await payers.sign(paid.all.length / connections + seconds * perSecond);
      await paid.round(seconds);
    },
    async finish() {
      await checkCharges(stack, paid.all, payers.addresses);
      return paid.finish();
    },
  };
}

/** Each session is started, given a file, paused, resumed, asked for the file by a command, and stopped. */
function sessions(stack: Stack): Stream {
  let jobs = 0;
  async function visit(): Promise<void> {
    const session = await Session.start(stack, stack.internal);
    const note = randomUUID();
    assert.ok((await session.send("PUT", "/files/note", note)).status < 300);
    await session.pause();
    await session.resume();
    const request = { command: "cat note" };
    const reply = await session.exec(request);
    assert.equal(reply.json.stdout, note, reply.text);
    await stack.verify(request, reply, "sandbox_exec");
    assert.equal((await session.send("DELETE")).json.state, "stopped");
    jobs += 2;
  }
  return {
    async round(seconds) {
      for (let second = 0; second < seconds; second++) await Promise.all([visit(), sleep(1000)]);
    },
    finish: () => Promise.resolve(jobs),
  };
}

/** Every way to pay and to run, at rates that two cores keep up with. */
export async function mixOn(stack: Stack): Promise<Record<string, Stream>> {
  const allowance = await grantAllowance(stack);
  const key = { "X-API-Key": stack.about.internalApiKey };
  const byKey = (job: () => Job, perSecond: number) =>
    calls(stack, "internal", { connections: 1, perSecond, next: () => callOf(job(), key) });
  return {
    x402: await payments(stack),
    allowance: calls(stack, "erc7710", { connections: 8, perSecond: 20, next: () => callOf(hashJob(), allowance) }),
    shell: byKey(shellJob, 5),
    python: byKey(pythonJob, 10),
    gvisor: byKey(gvisorJob, 1),
    sessions: sessions(stack),
  };
}
