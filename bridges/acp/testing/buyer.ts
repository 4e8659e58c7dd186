import { readFileSync } from "node:fs";
import { join } from "node:path";

import solc from "solc";
import {
  type Abi,
  type Address,
  createWalletClient,
  erc20Abi,
  type Hex,
  http,
  maxUint256,
  parseEther,
  publicActions,
  zeroAddress,
} from "viem";
import { privateKeyToAccount } from "viem/accounts";

import { escrowAbi } from "../src/escrow.ts";

interface Compiled {
  abi: Abi;
  evm: { bytecode: { object: string } };
}

function compile(): Compiled {
  const content = readFileSync(join(import.meta.dirname, "Escrow.sol"), "utf8");
  const settings = {
    evmVersion: "cancun",
    outputSelection: { "*": { Escrow: ["abi", "evm.bytecode"] } },
  };
  const input = { language: "Solidity", sources: { source: { content } }, settings };
  const output = (solc.compile as (input: string) => string)(JSON.stringify(input));
  const { contracts } = JSON.parse(output) as { contracts?: { source: { Escrow: Compiled } } };
  if (!contracts) throw new Error(output);
  return contracts.source.Escrow;
}

/** A buyer's wallet, and the stand-in contract that it deploys on a local chain. One call at a time. */
export class Buyer {
  readonly address: Address;
  contract: Address = zeroAddress;
  readonly #compiled = compile();
  readonly #client;
  #jobs = 0n;

  constructor(rpcUrl: string, key: Hex) {
    const account = privateKeyToAccount(key);
    this.address = account.address;
    const options = { account, transport: http(rpcUrl, { timeout: 60_000 }), pollingInterval: 50 };
    this.#client = createWalletClient(options).extend(publicActions);
  }

  /** Deploys the contract, lets it take the buyer's USDC, and gives the seller gas. */
  async deploy(usdc: Address, seller: Address): Promise<void> {
    const { abi, evm } = this.#compiled;
    const deployment = {
      chain: null,
      abi,
      bytecode: `0x${evm.bytecode.object}`,
      args: [usdc],
    } as const;
    this.contract = (await this.#mined(this.#client.deployContract(deployment))) ?? zeroAddress;
    await this.#write("approve", [this.contract, maxUint256], usdc, erc20Abi);
    await this.#mined(
      this.#client.sendTransaction({ chain: null, to: seller, value: parseEther("1") }),
    );
  }

  async createJob(
    provider: Address,
    offering: string,
    hook: Address = zeroAddress,
  ): Promise<bigint> {
    const inAnHour = BigInt(Math.floor(Date.now() / 1000) + 3600);
    await this.#write("createJob", [provider, zeroAddress, inAnHour, offering, hook]);
    return this.#jobs++;
  }

  setBudget(id: bigint, amount: bigint): Promise<void> {
    return this.#write("setBudget", [id, amount, "0x"]);
  }

  fund(id: bigint, amount: bigint): Promise<void> {
    return this.#write("fund", [id, amount, "0x"]);
  }

  /** Whether the contract keeps a provider from rejecting a funded job, as ERC-8183 does. */
  followTheStandard(strictly: boolean): Promise<void> {
    return this.#write("followTheStandard", [strictly]);
  }

  job(id: bigint) {
    const call = { abi: escrowAbi, functionName: "getJob", args: [id] } as const;
    return this.#client.readContract({ address: this.contract, ...call });
  }

  /** The hash that the seller submitted. */
  deliverableHash(id: bigint): Promise<unknown> {
    const call = { abi: this.#compiled.abi, functionName: "deliverables", args: [id] };
    return this.#client.readContract({ address: this.contract, ...call });
  }

  async #write(
    functionName: string,
    args: unknown[],
    address = this.contract,
    abi: Abi = this.#compiled.abi,
  ) {
    await this.#mined(
      this.#client.writeContract({ chain: null, address, abi, functionName, args }),
    );
  }

  // Gives the contract that it made, if any.
  async #mined(sent: Promise<Hex>): Promise<Address | null | undefined> {
    const receipt = await this.#client.waitForTransactionReceipt({ hash: await sent });
    if (receipt.status !== "success") throw new Error("The buyer's transaction reverted.");
    return receipt.contractAddress;
  }
}
