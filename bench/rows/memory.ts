import { setTimeout as sleep } from "node:timers/promises";

import type { Stack } from "../../integration-tests/harness/stack.ts";
import { services } from "../../integration-tests/harness/supervisor.ts";
import { withOfficialStack } from "../baselines/x402.ts";
import { drive } from "../load/load.ts";
import { footprintOf } from "../meters/processes.ts";
import { checkCharges, Payers } from "../payers.ts";
import { atMost, type Pace, type Row, type Turn } from "../row.ts";
import { withStack } from "../tollbox.ts";

/** One paid call loads what a server loads late. Then it rests. */
async function weighIdle(stack: Stack, url: string, pids: number[], pace: Pace): Promise<Turn> {
  const payers = new Payers(stack, 1);
  await payers.fund(stack);
  await payers.sign(1);
  const { exchanges } = await drive({ url, connections: 1, next: payers.dealer() }, 0);
  await checkCharges(stack, exchanges, payers.addresses);
  await sleep(1000 * pace.seconds);
  const footprints = pids.map(footprintOf);
  const total = (kind: "pssMib" | "rssMib") => footprints.reduce((sum, footprint) => sum + footprint[kind], 0);
  return { values: { pss: total("pssMib"), rss: total("rssMib") } };
}

export const memory: Row = {
  name: "memory",
  work: "The five services, idle after one paid call",
  baseline: "The official server and facilitator",
  figures: [{ key: "pss", label: "PSS", unit: "MiB", target: atMost(0.5) }],
  seconds: 2,
  open: (pace) => ({
    tollbox: () =>
      withStack((stack) => {
        const { gatewayUrl, pids } = stack.about;
        return weighIdle(stack, gatewayUrl, services.map((service) => pids[service]), pace);
      }),
    baseline: () =>
      withStack((stack) => withOfficialStack(stack, ({ url, pids }) => weighIdle(stack, url, Object.values(pids), pace))),
  }),
};
