import assert from "node:assert/strict";

import { createPublicClient, erc20Abi, type Hex, http } from "viem";

import type { Stack } from "../integration-tests/harness/stack.ts";
import { atOnce, patienceMs } from "../integration-tests/harness/wait.ts";
import type { Wallet } from "../integration-tests/harness/wallet.ts";
import { cent, decodeHeader, secondsFromNow } from "../integration-tests/harness/x402.ts";
import { callOf, hashJob, type JobCall } from "./jobs.ts";
import { parseResponse } from "./load/connection.ts";
import type { Exchange } from "./load/load.ts";

export interface PaidCall extends JobCall {
  payer: Hex;
}

/** Wallets, and calls that they have signed beforehand. */
export class Payers {
  readonly #payers: { wallet: Wallet; calls: PaidCall[] }[];

  private constructor(wallets: Wallet[]) {
    this.#payers = wallets.map((wallet) => ({ wallet, calls: [] }));
  }

  static async funded(stack: Stack, count: number): Promise<Payers> {
    return new Payers(await atOnce(count, () => stack.wallet(1_000_000)));
  }

  get addresses(): Hex[] {
    return this.#payers.map(({ wallet }) => wallet.address);
  }

  /** Signs until each payer has that many calls in hand. */
  async sign(count: number): Promise<void> {
    for (const { wallet, calls } of this.#payers) {
      while (calls.length < count) {
        const { headers } = await wallet.sign({ validBefore: secondsFromNow(3600) });
        calls.push({ ...callOf(hashJob(), headers), payer: wallet.address });
      }
    }
  }

  /** Deals each payer's calls to one connection, the oldest first. */
  readonly next = (connection: number): PaidCall | undefined => this.#payers[connection]?.calls.shift();
}

/** The logs of a row's payments pass the 10 MiB that viem takes by default. */
const chainOf = ({ about }: Stack) =>
  createPublicClient({ transport: http(about.rpcUrl, { batch: true, maxResponseBodySize: false, timeout: patienceMs }) });

/** The transaction that a reply says it was paid by. */
function transactionOf({ response }: Exchange<PaidCall>): Hex {
  const { status, header, text } = parseResponse(response);
  assert.equal(status, 200, `${text} ${atob(header("PAYMENT-REQUIRED") ?? header("PAYMENT-RESPONSE") ?? "")}`);
  const settlement = decodeHeader(header("PAYMENT-RESPONSE") ?? null);
  assert.equal(settlement.success, true);
  return settlement.transaction as Hex;
}

/** Checks in the token's logs that the payers paid a cent in each reply's transaction, and no more. */
export async function checkCharges(stack: Stack, exchanges: Exchange<PaidCall>[], payers: Hex[]): Promise<void> {
  const claimed = exchanges.map((exchange) => `${transactionOf(exchange)} ${exchange.call.payer} ${cent}`);
  const { usdc: address, payTo: to } = stack.about;
  const filter = { address, abi: erc20Abi, eventName: "Transfer", args: { to }, fromBlock: 0n, strict: true } as const;
  const logged = (await chainOf(stack).getContractEvents(filter))
    .filter(({ args }) => payers.includes(args.from))
    .map(({ transactionHash, args }) => `${transactionHash} ${args.from} ${args.value}`);
  assert.deepEqual(claimed.sort(), logged.sort());
}

/** The gas of the transactions that settled these calls, for each call. */
export async function gasPerPayment(stack: Stack, exchanges: Exchange<PaidCall>[]): Promise<number> {
  const chain = chainOf(stack);
  const hashes = [...new Set(exchanges.map(transactionOf))];
  const receipts = await Promise.all(hashes.map((hash) => chain.getTransactionReceipt({ hash })));
  return receipts.reduce((gas, { gasUsed }) => gas + Number(gasUsed), 0) / exchanges.length;
}
