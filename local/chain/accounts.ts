import { type Address, type Hex, toHex } from "viem";
import { mnemonicToAccount } from "viem/accounts";

export interface TestAccount {
  address: Address;
  key: Hex;
}

// anvil gives ether to the first ten accounts of this public phrase. Their keys are no secret.
const phrase = `${"test ".repeat(11)}junk`;

function testAccount(addressIndex: number): TestAccount {
  const account = mnemonicToAccount(phrase, { addressIndex });
  const key = account.getHdKey().privateKey;
  if (!key) throw new Error(`Account ${addressIndex} has no private key.`);
  return { address: account.address, key: toHex(key) };
}

/** Deploys the contracts and holds the token's roles. */
export const owner = testAccount(0);
/** Holds USDC, and may mint more. */
export const payer = testAccount(1);
/** Receives the payments. It starts with no USDC. */
export const payee = testAccount(2);
