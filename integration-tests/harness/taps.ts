import { join } from "node:path";

import type { Config } from "./config.ts";
import { GrpcTap } from "./grpc-tap.ts";
import { freePort } from "./ports.ts";
import { RpcTap } from "./rpc-tap.ts";

/** A tap on every edge of a stack, named for the part that it stands in front of. */
export type Taps = Record<"payment" | "iam" | "executor" | "ledger", GrpcTap> & { chain: RpcTap };

/** Starts the taps, and gives the config that leads a stack's calls through them. */
export async function startTaps(dataFolder: string): Promise<{ taps: Taps; wiring: Config }> {
  const before = (service: string) => new GrpcTap(join(dataFolder, "run", `${service}.sock`));
  const rpcPort = await freePort();
  const taps = {
    payment: before("payment"),
    iam: before("iam"),
    executor: before("executor"),
    ledger: before("ledger"),
    chain: new RpcTap(`http://127.0.0.1:${rpcPort}`),
  };
  const ledger = await taps.ledger.start();
  const wiring = {
    local: { rpc_port: rpcPort },
    payment: { rpc_url: await taps.chain.start(), ledger_address: ledger },
    gateway: {
      payment_address: await taps.payment.start(),
      iam_address: await taps.iam.start(),
      executor_address: await taps.executor.start(),
      ledger_address: ledger,
    },
  };
  return { taps, wiring };
}
