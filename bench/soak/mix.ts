import type { Stack } from "../../integration-tests/harness/stack.ts";
import { checkAnswers, checkReceipts } from "../checks.ts";
import { callOf, gvisorJob, hashJob, type Job, type JobCall, pythonJob, shellJob } from "../jobs.ts";
import { drive, type Exchange, type Load } from "../load/load.ts";
import { checkCharges, Payers } from "../payers.ts";
import { buyCredit, grantAllowance, internalKey, type Key } from "../tollbox.ts";
import { e2bSandboxes, lastingSession, storedSessions } from "./sessions.ts";
import type { Stream } from "./stream.ts";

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
  const payers = await Payers.funded(stack, connections);
  const paid = calls(stack, "x402", { connections, perSecond, next: payers.next });
  return {
    async round(seconds) {
      await payers.sign(seconds * perSecond);
      await paid.round(seconds);
    },
    async finish() {
      await checkCharges(stack, paid.all, payers.addresses);
      return paid.finish();
    },
  };
}

/** Every way to pay and to run, at rates that two cores keep up with. */
export async function mixOn(stack: Stack): Promise<Record<string, Stream>> {
  const onAccount = (protocol: string, key: Key) =>
    calls(stack, protocol, { connections: 4, perSecond: 20, next: () => callOf(hashJob(), key) });
  const byKey = (job: () => Job, perSecond: number) =>
    calls(stack, "internal", { connections: 1, perSecond, next: () => callOf(job(), internalKey(stack)) });
  return {
    x402: await payments(stack),
    allowance: onAccount("erc7710", await grantAllowance(stack)),
    credit: onAccount("credit", await buyCredit(stack)),
    shell: byKey(shellJob, 5),
    python: byKey(pythonJob, 10),
    gvisor: byKey(gvisorJob, 1),
    "lasting session": await lastingSession(stack),
    "stored sessions": await storedSessions(stack),
    e2b: await e2bSandboxes(stack),
  };
}
