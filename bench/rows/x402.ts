import type { Stack } from "../../integration-tests/harness/stack.ts";
import { withOfficialStack } from "../baselines/x402.ts";
import { checkReceipts } from "../checks.ts";
import { drive } from "../load/load.ts";
import { type Timed, timeLoad } from "../load/timed.ts";
import { Meter } from "../meters/meter.ts";
import { checkCharges, gasPerPayment, type PaidCall, Payers } from "../payers.ts";
import { atLeast, atMost, type Contest, p50, type Pace, rate, type Row } from "../row.ts";
import { withStack } from "../tollbox.ts";

/** A count and not a time, or the slower side would be timed before its compiler had settled. */
const warmUpCalls = 512;
/** How much faster than its warm-up a turn may be before it runs out of payments, and ends early. */
const headroom = 1.5;

function contest(connections: number, pace: Pace): Contest {
  let payers: Payers | undefined;

  async function timePayments(stack: Stack, url: string, meter: Meter): Promise<Timed<PaidCall>> {
    payers ??= new Payers(stack, connections);
    await payers.fund(stack);
    const warmUpEach = pace.quick ? 1 : warmUpCalls / connections;
    await payers.sign(warmUpEach);
    const next = payers.dealer();
    let left = warmUpEach * connections;
    const warmUp = await drive(
      { url, connections, next: (connection) => (left-- > 0 ? next(connection) : undefined) },
      pace.quick ? 0 : Infinity,
    );
    const expected = (warmUp.exchanges.length / warmUp.seconds) * pace.seconds;
    await payers.sign(warmUpEach + (headroom * expected) / connections);

    const timed = await timeLoad({ url, connections, next }, meter, { ...pace, warmUpSeconds: 0 });
    const exchanges = warmUp.exchanges.concat(timed.exchanges);
    await checkCharges(stack, exchanges, payers.addresses);
    return { ...timed, values: { ...timed.values, gas: await gasPerPayment(stack, timed.exchanges) }, exchanges };
  }

  return {
    tollbox: () =>
      withStack(async (stack) => {
        const { exchanges, ...turn } = await timePayments(stack, stack.about.gatewayUrl, Meter.ofTollbox(stack));
        await checkReceipts(stack, exchanges, "x402");
        return turn;
      }),
    baseline: () =>
      withStack((stack) =>
        withOfficialStack(stack, async ({ url, pids }) => {
          const { values, profile } = await timePayments(stack, url, Meter.ofBaseline(stack, pids));
          return { values, profile };
        }),
      ),
  };
}

const baseline = "`@x402/express`, the official facilitator and an empty handler";

export const x402Many: Row = {
  name: "x402-many",
  work: "An x402 call settled on chain, 64 payers",
  baseline,
  figures: [rate(atLeast(10)), { key: "gas", label: "gas", unit: "per payment", target: atMost(0.75) }],
  seconds: 8,
  open: (pace) => contest(64, pace),
};

export const x402One: Row = {
  name: "x402-one",
  work: "An x402 call settled on chain, one client",
  baseline,
  figures: [p50(atMost(0.5))],
  seconds: 3,
  open: (pace) => contest(1, pace),
};
