import {
  type Address,
  BaseError,
  ContractFunctionRevertedError,
  createWalletClient,
  encodeFunctionData,
  type Hex,
  http,
  keccak256,
  parseAbi,
  publicActions,
  toHex,
} from "viem";

import type { Config } from "./config.ts";

/** The provider's part of the ACP contract. */
export const escrowAbi = parseAbi([
  "struct Job { address client; uint8 status; address provider; uint48 expiredAt; address evaluator; address hook; uint256 budget; string description; }",
  "function getJob(uint256 jobId) view returns (Job)",
  "function setBudget(uint256 jobId, uint256 amount, bytes optParams)",
  "function submit(uint256 jobId, bytes32 deliverable, bytes optParams)",
  "function reject(uint256 jobId, bytes32 reason, bytes optParams)",
]);

const states = ["open", "funded", "submitted", "completed", "rejected", "expired"] as const;

export interface Job {
  id: bigint;
  state: (typeof states)[number] | undefined;
  client: Address;
  provider: Address;
  hook: Address;
  /** The offering's name. */
  description: string;
  budget: bigint;
  expires: Date;
}

/** The contract that holds each job's money. It alone is believed on whether a job is funded. */
export class Escrow {
  readonly #contract: Address;
  readonly #client;
  #lastSend: Promise<unknown> = Promise.resolve();

  constructor({ contract, rpcUrl, wallet }: Config) {
    this.#contract = contract;
    this.#client = createWalletClient({
      account: wallet,
      transport: http(rpcUrl),
      pollingInterval: 500,
    }).extend(publicActions);
  }

  chainId(): Promise<number> {
    return this.#client.getChainId();
  }

  async job(id: bigint): Promise<Job> {
    const call = { abi: escrowAbi, functionName: "getJob", args: [id] } as const;
    const job = await this.#client.readContract({ address: this.#contract, ...call });
    return { ...job, id, state: states[job.status], expires: new Date(1000 * job.expiredAt) };
  }

  setBudget(id: bigint, amount: bigint): Promise<void> {
    const args = [id, amount, "0x"] as const;
    return this.#send(encodeFunctionData({ abi: escrowAbi, functionName: "setBudget", args }));
  }

  /** With no evaluator, this also releases the money. */
  submit(id: bigint, deliverable: string): Promise<void> {
    const args = [id, keccak256(toHex(deliverable)), "0x"] as const;
    return this.#send(encodeFunctionData({ abi: escrowAbi, functionName: "submit", args }));
  }

  /** Gives a funded job's money back. False, with no gas spent, if the contract does not let us. */
  async reject(id: bigint): Promise<boolean> {
    const args = [id, toHex("see the job's messages", { size: 32 }), "0x"] as const;
    const call = { abi: escrowAbi, functionName: "reject", args } as const;
    try {
      await this.#client.simulateContract({ address: this.#contract, ...call });
    } catch (error) {
      const reverted = (cause: unknown) => cause instanceof ContractFunctionRevertedError;
      if (error instanceof BaseError && error.walk(reverted)) return false;
      throw error;
    }
    await this.#send(encodeFunctionData(call));
    return true;
  }

  // Resolves once it is mined. Broadcasts take turns, or two would get the same nonce.
  async #send(data: Hex): Promise<void> {
    const sent = this.#lastSend.then(() =>
      this.#client.sendTransaction({ chain: null, to: this.#contract, data }),
    );
    this.#lastSend = sent.catch(() => undefined);
    const hash = await sent;
    const { status } = await this.#client.waitForTransactionReceipt({ hash, timeout: 60_000 });
    if (status !== "success") throw new Error(`transaction ${hash} reverted`);
  }
}
