import type { SmartAccountsEnvironment } from "@metamask/smart-accounts-kit";
import { createPublicClient, createWalletClient, custom } from "viem";

import type { Deployer } from "./deployer.ts";

/** Deploys MetaMask's delegation framework, and gives its addresses in the form its kit takes. */
export async function installDelegation({ client }: Deployer): Promise<SmartAccountsEnvironment> {
  // Or the kit would report its use to its makers.
  process.env.DO_NOT_TRACK = "1";
  const { deploySmartAccountsEnvironment } = await import("@metamask/smart-accounts-kit/utils");
  const { account, chain, pollingInterval } = client;
  const transport = custom(client);
  return deploySmartAccountsEnvironment(
    createWalletClient({ account, chain, transport }),
    createPublicClient({ transport, pollingInterval }),
    chain,
  );
}
