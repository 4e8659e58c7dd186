import { setTimeout as sleep } from "node:timers/promises";

import type { Stack } from "../../integration-tests/harness/stack.ts";
import { services } from "../../integration-tests/harness/supervisor.ts";
import { startOfficialStack } from "../baselines/x402.ts";
import { withCleanup } from "../cleanup.ts";
import { drive } from "../load/load.ts";
import { footprintOf } from "../meters/processes.ts";
import { checkCharges, Payers } from "../payers.ts";
import { atMost, type Row, type Turn } from "../row.ts";
import { startStack } from "../tollbox.ts";

/** Our services gain nothing by a longer one. */
const ownRestSeconds = 2;

/** One paid call loads what a server loads late. Then it rests. */
async function weighIdle(stack: Stack, url: string, pids: number[], seconds: number): Promise<Turn> {
  const payers = await Payers.funded(stack, 1);
  await payers.sign(1);
  const { exchanges } = await drive({ url, connections: 1, next: payers.next }, 0);
  await checkCharges(stack, exchanges, payers.addresses);
  await sleep(1000 * seconds);
  const footprints = pids.map(footprintOf);
  const total = (kind: "pssMib" | "rssMib") => footprints.reduce((sum, footprint) => sum + footprint[kind], 0);
  return { values: { pss: total("pssMib"), rss: total("rssMib") } };
}

export const memory: Row = {
  name: "memory",
  work: "The five services, idle after one paid call",
  baseline: "The official server and facilitator",
  figures: [{ key: "pss", label: "PSS", unit: "MiB", target: atMost(0.5) }],
  // Node gives memory back once it has idled for some 10 s.
  seconds: 12,
  mostTurns: 1,
  // The sides are never up together, since two stacks would share their programs' pages.
  prepare: {
    tollbox: () => ({ seconds }) =>
      withCleanup(async (defer) => {
        const stack = await startStack(defer);
        const { gatewayUrl, pids } = stack.about;
        return weighIdle(stack, gatewayUrl, services.map((service) => pids[service]), Math.min(seconds, ownRestSeconds));
      }),
    baseline: () => ({ seconds }) =>
      withCleanup(async (defer) => {
        const stack = await startStack(defer);
        const { url, pids } = await startOfficialStack(defer, stack);
        return weighIdle(stack, url, Object.values(pids), seconds);
      }),
  },
};
