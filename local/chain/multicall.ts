import type { Address, Hex } from "viem";

import type { Deployer } from "./deployer.ts";

/** The same on every chain. */
export const multicallAddress: Address = "0xcA11bde05977b3631167028862bE2a173976CA11";

export async function installMulticall(deployer: Deployer): Promise<void> {
  // viem ships the creation code, but does not export it.
  const constants = new URL("constants/contracts.js", import.meta.resolve("viem"));
  const { multicall3Bytecode } = (await import(constants.href)) as { multicall3Bytecode: Hex };

  const bytecode = await deployer.client.getCode({
    address: await deployer.deploy(multicall3Bytecode),
  });
  if (!bytecode) throw new Error("Multicall3 has no code after its deployment.");
  await deployer.client.setCode({ address: multicallAddress, bytecode });
}
