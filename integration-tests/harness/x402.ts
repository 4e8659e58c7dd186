import { randomBytes } from "node:crypto";

import { type Address, type Hex, toHex } from "viem";

import type { HeaderMap } from "./http.ts";

/** In USDC's atomic units. */
export const cent = 10_000n;

/** EIP-3009's message. */
export interface Authorization {
  from: Address;
  to: Address;
  value: bigint;
  validAfter: bigint;
  validBefore: bigint;
  nonce: Hex;
}

export interface Signed {
  authorization: Authorization;
  signature: Hex;
}

export interface Payment extends Signed {
  /** What the header encodes. */
  message: object;
  headers: HeaderMap;
}

/** What an x402 message says beside its signed part. */
export interface Wrapping {
  version: 1 | 2;
  /** The chain that the message names, whichever it was signed for. */
  chainId: number;
  asset: Address;
  /** The payment-identifier extension's id. */
  identifier?: string;
}

export const randomNonce = (): Hex => toHex(randomBytes(32));

export const secondsFromNow = (seconds: number) => BigInt(Math.floor(Date.now() / 1000) + seconds);

export function encodeHeader(message: unknown): string {
  const text = JSON.stringify(message, (_, value: unknown) =>
    typeof value === "bigint" ? String(value) : value,
  );
  return Buffer.from(text).toString("base64");
}

export function decodeHeader(value: string | null): Record<string, unknown> {
  if (value === null) throw new Error("The header is absent.");
  return JSON.parse(Buffer.from(value, "base64").toString()) as Record<string, unknown>;
}

/** Puts a signed authorization in an x402 message, as the stock clients do. */
export function wrap({ authorization, signature }: Signed, wrapping: Wrapping): Payment {
  const { version, chainId, asset, identifier } = wrapping;
  const payload = { signature, authorization };
  if (version === 1) {
    const network = chainId === 8453 ? "base" : "base-sepolia";
    const message = { x402Version: 1, scheme: "exact", network, payload };
    return { ...payload, message, headers: { "X-PAYMENT": encodeHeader(message) } };
  }
  const accepted = {
    scheme: "exact",
    network: `eip155:${chainId}`,
    amount: authorization.value,
    asset,
    payTo: authorization.to,
    maxTimeoutSeconds: 300,
    extra: { name: "USDC", version: "2" },
  };
  const extensions = identifier && {
    "payment-identifier": { info: { required: false, id: identifier } },
  };
  const message = { x402Version: 2, accepted, payload, extensions };
  return { ...payload, message, headers: { "PAYMENT-SIGNATURE": encodeHeader(message) } };
}
