// Usage: node main.ts FOLDER
// Writes the local chain's first state, state.json, and what is in it, chain.json.

import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { parseUnits } from "viem";
import { baseSepolia } from "viem/chains";

import { payee, payer } from "./accounts.ts";
import { recordChain } from "./anvil.ts";
import { installDelegation } from "./delegation.ts";
import { Deployer } from "./deployer.ts";
import { installMulticall, multicallAddress } from "./multicall.ts";
import { installUsdc, usdcAddress } from "./usdc.ts";

const folder = process.argv[2];
if (!folder) throw new Error("Usage: node main.ts FOLDER");
await mkdir(folder, { recursive: true });

const stateFile = join(folder, "state.json");
const delegation = await recordChain(baseSepolia.id, stateFile, async (rpcUrl) => {
  const deployer = new Deployer(rpcUrl);
  await installMulticall(deployer);
  await installUsdc(deployer, {
    // Through Multicall3, one transaction can fund any number of wallets.
    minters: [payer.address, multicallAddress],
    holder: payer.address,
    balance: parseUnits("1000000", 6),
  });
  return installDelegation(deployer);
});

const description = {
  chainId: baseSepolia.id,
  usdc: usdcAddress,
  payTo: payee.address,
  payerKey: payer.key,
  delegation,
};
await writeFile(join(folder, "chain.json"), `${JSON.stringify(description, null, 2)}\n`);
