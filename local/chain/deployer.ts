import {
  type Address,
  createTestClient,
  type Hex,
  http,
  publicActions,
  type TransactionReceipt,
  walletActions,
} from "viem";
import { privateKeyToAccount } from "viem/accounts";
import { baseSepolia } from "viem/chains";

import { owner } from "./accounts.ts";

/** Changes a local chain as its owner. Each method throws unless its transaction succeeded. */
export class Deployer {
  readonly client;

  constructor(rpcUrl: string) {
    this.client = createTestClient({
      mode: "anvil",
      account: privateKeyToAccount(owner.key),
      chain: baseSepolia,
      transport: http(rpcUrl),
      pollingInterval: 10,
    })
      .extend(publicActions)
      .extend(walletActions);
  }

  async send(to: Address | undefined, data: Hex): Promise<TransactionReceipt> {
    const hash = await this.client.sendTransaction({ to, data });
    const receipt = await this.client.waitForTransactionReceipt({ hash });
    if (receipt.status !== "success") throw new Error(`Transaction ${hash} reverted.`);
    return receipt;
  }

  async deploy(creationCode: Hex): Promise<Address> {
    const { contractAddress } = await this.send(undefined, creationCode);
    if (!contractAddress) throw new Error("The transaction made no contract.");
    return contractAddress;
  }
}
