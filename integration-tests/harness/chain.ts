import {
  type Address,
  createTestClient,
  encodeFunctionData,
  type Hex,
  http,
  parseAbi,
  parseEther,
  publicActions,
  walletActions,
} from "viem";
import { privateKeyToAddress } from "viem/accounts";

import type { About } from "./supervisor.ts";
import { patienceMs, waitFor } from "./wait.ts";
import type { Signed } from "./x402.ts";

const abi = parseAbi([
  "function mint(address to, uint256 amount)",
  "function balanceOf(address owner) view returns (uint256)",
  "function authorizationState(address authorizer, bytes32 nonce) view returns (bool)",
  "function transferWithAuthorization(address, address, uint256, uint256, uint256, bytes32, bytes)",
  "function cancelAuthorization(address authorizer, bytes32 nonce, bytes signature)",
  "event Transfer(address indexed from, address indexed to, uint256 value)",
]);

export interface Charge {
  payer: Address;
  amount: bigint;
  transaction: Hex;
}

/** The call to the token that redeems an authorization. */
export function transferData({ authorization, signature }: Signed): Hex {
  const { from, to, value, validAfter, validBefore, nonce } = authorization;
  const args = [from, to, value, validAfter, validBefore, nonce, signature] as const;
  return encodeFunctionData({ abi, functionName: "transferWithAuthorization", args });
}

/** The local chain as an outsider sees it: never through the tap, and with gas of its own. */
export class Chain {
  readonly id: number;
  readonly usdc: Address;
  readonly payTo: Address;
  readonly #gasWallet: Address;
  readonly #outsider: Address;
  readonly #client;
  #lastSend: Promise<unknown> = Promise.resolve();

  constructor(about: About) {
    this.id = about.chainId;
    this.usdc = about.usdc;
    this.payTo = about.payTo;
    this.#gasWallet = about.gasAddress;
    // anvil signs for this account, and it may mint.
    this.#outsider = privateKeyToAddress(about.payerKey);
    const transport = http(about.rpcUrl, { timeout: patienceMs });
    this.#client = createTestClient({ mode: "anvil", transport, cacheTime: 0 })
      .extend(publicActions)
      .extend(walletActions);
  }

  balanceOf(owner: Address): Promise<bigint> {
    const call = { address: this.usdc, abi, functionName: "balanceOf", args: [owner] } as const;
    return this.#client.readContract(call);
  }

  /** Whether the token has seen this authorization used or cancelled. */
  isSpent({ authorization: { from, nonce } }: Signed): Promise<boolean> {
    const call = { abi, functionName: "authorizationState", args: [from, nonce] } as const;
    return this.#client.readContract({ address: this.usdc, ...call });
  }

  /** The transfers to the payee, from one wallet or all, as the token's own logs have them. */
  async charges(from?: Address): Promise<Charge[]> {
    const logs = await this.#client.getContractEvents({
      address: this.usdc,
      abi,
      eventName: "Transfer",
      args: { from, to: this.payTo },
      fromBlock: 0n,
      strict: true,
    });
    return logs.map(({ args, transactionHash }) => ({
      payer: args.from,
      amount: args.value,
      transaction: transactionHash,
    }));
  }

  mint(to: Address, amount: bigint): Promise<Hex> {
    return this.#send(encodeFunctionData({ abi, functionName: "mint", args: [to, amount] }));
  }

  /** Redeems an authorization, as anyone who has seen it can. Returns the transaction's hash. */
  submit(signed: Signed): Promise<Hex> {
    return this.#send(transferData(signed));
  }

  cancel(authorizer: Address, nonce: Hex, signature: Hex): Promise<Hex> {
    const args = [authorizer, nonce, signature] as const;
    return this.#send(encodeFunctionData({ abi, functionName: "cancelAuthorization", args }));
  }

  /** Transactions are accepted, and stay pending. Fund wallets first. */
  pauseMining(): Promise<void> {
    return this.#client.setAutomine(false);
  }

  async resumeMining(): Promise<void> {
    if (await this.#client.getAutomine()) return;
    await this.#client.setAutomine(true);
    await this.#client.mine({ blocks: 1 });
  }

  /** Sets the ether that the stack has for gas. */
  setGas(ether: number): Promise<void> {
    return this.#client.setBalance({ address: this.#gasWallet, value: parseEther(String(ether)) });
  }

  /** Undoes pauseMining and setGas. */
  async reset(): Promise<void> {
    await this.setGas(1000);
    await this.resumeMining();
  }

  // One at a time, or two would get the same nonce.
  #send(data: Hex): Promise<Hex> {
    const sent = this.#lastSend.then(async () => {
      const request = { account: this.#outsider, chain: null, to: this.usdc, data, gas: 300_000n };
      const hash = await this.#client.sendTransaction(request);
      const { status } = await waitFor(`transaction ${hash}`, () =>
        this.#client.getTransactionReceipt({ hash }).catch(() => undefined),
      );
      if (status !== "success") throw new Error(`Transaction ${hash} reverted.`);
      return hash;
    });
    this.#lastSend = sent.catch(() => undefined);
    return sent;
  }
}
