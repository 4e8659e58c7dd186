import type { Stack } from "../../integration-tests/harness/stack.ts";
import { startOfficialStack } from "../baselines/x402.ts";
import { checkReceipts } from "../checks.ts";
import { drive } from "../load/load.ts";
import { type Timed, timeLoad } from "../load/timed.ts";
import { Meter } from "../meters/meter.ts";
import { checkCharges, gasPerPayment, type PaidCall, Payers } from "../payers.ts";
import { atLeast, atMost, p50, type Pace, rate, type Row } from "../row.ts";
import { startStack } from "../tollbox.ts";

/** A count and not a time, or the slower side would be timed before its compiler had settled. */
const warmUpCalls = 512;
/** How much faster than the last a turn may be before it runs out of payments, and ends early. */
const headroom = 1.5;

/** Funds the payers and warms the server up. What it gives takes a turn, and checks it on the chain. */
async function preparePayments(stack: Stack, url: string, meter: Meter, connections: number, quick: boolean) {
  const payers = await Payers.funded(stack, connections);
  const load = { url, connections, next: payers.next };
  await payers.sign(quick ? 1 : warmUpCalls / connections);
  const warmUp = await drive(load, Infinity);
  let all = warmUp.exchanges;
  let lastRate = all.length / warmUp.seconds;
  return async ({ seconds }: Pace): Promise<Timed<PaidCall>> => {
    await payers.sign((headroom * lastRate * seconds) / connections);
    const { values, profile, exchanges } = await timeLoad(load, meter, { seconds, warmUpSeconds: 0 });
    lastRate = values.rate ?? lastRate;
    all = all.concat(exchanges);
    await checkCharges(stack, all, payers.addresses);
    return { values: { ...values, gas: await gasPerPayment(stack, exchanges) }, profile, exchanges: all };
  };
}

const paying = (connections: number): Row["prepare"] => ({
  async tollbox({ quick, defer }) {
    const stack = await startStack(defer);
    const pay = await preparePayments(stack, stack.about.gatewayUrl, Meter.ofTollbox(stack), connections, quick);
    return async (pace) => {
      const { exchanges, ...turn } = await pay(pace);
      await checkReceipts(stack, exchanges, "x402");
      return turn;
    };
  },
  async baseline({ quick, defer }) {
    const stack = await startStack(defer);
    const { url, pids } = await startOfficialStack(defer, stack);
    const pay = await preparePayments(stack, url, Meter.ofBaseline(stack, pids), connections, quick);
    return async (pace) => {
      const { values, profile } = await pay(pace);
      return { values, profile };
    };
  },
});

const baseline = "The official server and facilitator";

export const x402Many: Row = {
  name: "x402-many",
  work: "An x402 call settled on chain, 64 payers",
  baseline,
  figures: [rate(atLeast(12)), { key: "gas", label: "gas", unit: "per payment", target: atMost(0.75) }],
  seconds: 4,
  prepare: paying(64),
};

export const x402One: Row = {
  name: "x402-one",
  work: "An x402 call settled on chain, one client",
  baseline,
  figures: [p50(atMost(0.45))],
  seconds: 2,
  prepare: paying(1),
};
