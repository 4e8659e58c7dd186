import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";

import { type Address, isAddress, parseUnits } from "viem";
import { type PrivateKeyAccount, privateKeyToAccount } from "viem/accounts";
import { parse } from "yaml";
import { z } from "zod";

const networks = {
  base: {
    chainId: 8453,
    contract: "0x238E541BfefD82238730D00a2208E5497F1832E0",
    marketplaceUrl: "https://api.acp.virtuals.io",
  },
  "base-sepolia": {
    chainId: 84532,
    contract: "0x0b93793923CD5De81850aF8604a233f3f24d461e",
    marketplaceUrl: "https://api-dev.acp.virtuals.io",
  },
} as const;

const url = z.url({ protocol: /^https?$/ }).transform((text) => text.replace(/\/+$/, ""));

const dollars = z.coerce
  .string()
  .regex(/^\$?\d{1,9}(\.\d{1,6})?$/, "must be dollars, such as 0.25")
  .transform((text) => parseUnits(text.replace("$", ""), 6));

const offering = z.strictObject({ route: z.string().startsWith("/"), price: dollars });

const schema = z.strictObject({
  network: z.enum(["base", "base-sepolia"]),
  rpc_url: url,
  wallet_key_file: z.string(),
  gateway_url: url,
  api_key_file: z.string(),
  offerings: z.record(z.string(), offering),
  marketplace_url: url.nullish(),
  contract: z.string().refine(isAddress, "must be an address").nullish(),
  poll_seconds: z.number().positive().max(3600).nullish(),
});

/** What a job of that name runs, and its price in USDC's atomic units. */
export type Offering = z.infer<typeof offering>;

export interface Config {
  chainId: number;
  contract: Address;
  rpcUrl: string;
  marketplaceUrl: string;
  wallet: PrivateKeyAccount;
  gatewayUrl: string;
  apiKey: string;
  offerings: Map<string, Offering>;
  pollMs: number;
}

function walletOf(key: string): PrivateKeyAccount {
  const digits = /^(?:0x)?([0-9a-f]{64})$/i.exec(key)?.[1];
  if (!digits) throw new Error("wallet_key_file must hold a private key, as 64 hex digits");
  return privateKeyToAccount(`0x${digits}`);
}

/** Throws an error that names each key at fault. Paths count from the file's folder. */
export function readConfig(path: string): Config {
  // Without its hex integers, YAML reads an address as text.
  const document: unknown = parse(readFileSync(path, "utf8"), {
    customTags: (tags) => tags.filter((tag) => typeof tag === "string" || tag.format !== "HEX"),
  });
  const parsed = schema.safeParse(document);
  if (!parsed.success) throw new Error(z.prettifyError(parsed.error));
  const file = parsed.data;
  const secret = (name: string) => readFileSync(resolve(dirname(path), name), "utf8").trim();
  const network = networks[file.network];
  return {
    chainId: network.chainId,
    contract: file.contract ?? network.contract,
    rpcUrl: file.rpc_url,
    marketplaceUrl: file.marketplace_url ?? network.marketplaceUrl,
    wallet: walletOf(secret(file.wallet_key_file)),
    gatewayUrl: file.gateway_url,
    apiKey: secret(file.api_key_file),
    offerings: new Map(Object.entries(file.offerings)),
    pollMs: 1000 * (file.poll_seconds ?? 15),
  };
}
