import { createTestClient, http, parseEther } from "viem";
import { generatePrivateKey, privateKeyToAddress } from "viem/accounts";

import type { Stack } from "../../integration-tests/harness/stack.ts";
import type { Defer } from "../cleanup.ts";
import { startServer } from "./server.ts";

export interface OfficialStack {
  url: string;
  pids: { server: number; facilitator: number };
}

/** Starts the official server and facilitator on a stack's chain, with a gas key of their own. */
export async function startOfficialStack(defer: Defer, stack: Stack): Promise<OfficialStack> {
  const { rpcUrl, payTo } = stack.about;
  const gasKey = generatePrivateKey();
  const chain = createTestClient({ mode: "anvil", transport: http(rpcUrl) });
  const address = privateKeyToAddress(gasKey);
  await chain.setBalance({ address, value: parseEther("1000") });
  // viem's nonce manager can give out 0 twice.
  await chain.setNonce({ address, nonce: 1 });
  const facilitator = await startServer(defer, "x402-facilitator.ts", { RPC_URL: rpcUrl, GAS_KEY: gasKey });
  const { url, pid } = await startServer(defer, "x402-server.ts", { FACILITATOR_URL: facilitator.url, PAY_TO: payTo });
  return { url, pids: { server: pid, facilitator: facilitator.pid } };
}
