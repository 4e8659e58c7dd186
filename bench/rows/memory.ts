import { setTimeout as sleep } from "node:timers/promises";

import type { Stack } from "../../integration-tests/harness/stack.ts";
import { services } from "../../integration-tests/harness/supervisor.ts";
import { withOfficialStack } from "../baselines/x402.ts";
import { drive } from "../load/load.ts";
import { footprintOf } from "../meters/processes.ts";
import { checkCharges, Payers } from "../payers.ts";
import { atMost, type Row, type Turn } from "../row.ts";
import { withStack } from "../tollbox.ts";

/** Our services gain nothing by a longer one. */
const ownRestSeconds = 2;

/** One paid call loads what a server loads late. Then it rests. */
async function weighIdle(stack: Stack, url: string, pids: number[], seconds: number): Promise<Turn> {
  const payers = new Payers(stack, 1);
  await payers.fund(stack);
  await payers.sign(1);
  const { exchanges } = await drive({ url, connections: 1, next: payers.dealer() }, 0);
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
  open: ({ seconds }) => ({
    tollbox: () =>
      withStack((stack) => {
        const { gatewayUrl, pids } = stack.about;
        return weighIdle(stack, gatewayUrl, services.map((service) => pids[service]), Math.min(seconds, ownRestSeconds));
      }),
    baseline: () =>
      withStack((stack) => withOfficialStack(stack, ({ url, pids }) => weighIdle(stack, url, Object.values(pids), seconds))),
  }),
};
