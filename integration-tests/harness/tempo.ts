import { tempo } from "mppx/client";
import { type Account, type Address, createClient, erc20Abi, http, publicActions, walletActions } from "viem";
import { generatePrivateKey, mnemonicToAccount, privateKeyToAccount } from "viem/accounts";
import { tempoModerato } from "viem/chains";

import { startAnvil } from "./anvil.ts";
import type { Payer } from "./mpp.ts";
import { RpcTap } from "./rpc-tap.ts";
import { waitFor } from "./wait.ts";
import { stranger } from "./wallet.ts";
import { cent } from "./x402.ts";

const pathUsd: Address = "0x20c0000000000000000000000000000000000000";
// Fees are paid in this one, so that a wallet's PathUSD pays for jobs alone.
const feeToken: Address = "0x20c0000000000000000000000000000000000001";

/** Tempo's test network, as anvil imitates it. */
export async function startTempo() {
  const anvil = await startAnvil("--network=tempo", "--chain-id=42431", "--hardfork=T3");
  await anvil.client.mine({ blocks: 1 });
  const tap = new RpcTap(anvil.url);
  const payTo = stranger();
  const client = createClient({ chain: tempoModerato, transport: http(anvil.url), cacheTime: 0 })
    .extend(publicActions)
    .extend(walletActions);
  const banker = mnemonicToAccount("test ".repeat(11) + "junk");

  async function give(address: Address, to: Address, amount: bigint): Promise<void> {
    const call = { abi: erc20Abi, functionName: "transfer", args: [to, amount] } as const;
    const hash = await client.writeContract({ account: banker, address, ...call });
    await waitFor("a transfer", () => client.getTransactionReceipt({ hash }).catch(() => false));
  }

  const payerOf = (account: Account): Payer => tempo.charge({ account, feeToken, getClient: () => client });

  async function wallet(cents = 100) {
    const key = generatePrivateKey();
    return { key, ...(await walletOf(privateKeyToAccount(key), cents)) };
  }

  /** Funds an account with any kind of key. */
  async function walletOf(account: Account, cents = 100) {
    await give(pathUsd, account.address, BigInt(cents) * cent);
    await give(feeToken, account.address, 1000n * cent);
    const payer = payerOf(account);
    const charges = async () => {
      const args = { from: account.address, to: payTo };
      const filter = { abi: erc20Abi, eventName: "Transfer", args, fromBlock: 0n } as const;
      const logs = await client.getContractEvents({ address: pathUsd, ...filter });
      return logs.map((log) => ({ amount: log.args.value, transaction: log.transactionHash }));
    };
    return { address: account.address, payer, charges };
  }

  return {
    url: anvil.url,
    node: anvil.client,
    tap,
    client,
    tokens: { pathUsd, feeToken },
    wallet,
    walletOf,
    payerOf,
    /** For `payment.tempo`. */
    config: { rpc_url: await tap.start(), pay_to: payTo },
    async stop() {
      tap.close();
      await anvil.stop();
    },
  };
}
