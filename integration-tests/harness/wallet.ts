import type { Address, Hex } from "viem";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";

import type { Chain, Charge } from "./chain.ts";
import type { Client, Fetch } from "./http.ts";
import {
  type Authorization,
  cent,
  type Payment,
  randomNonce,
  secondsFromNow,
  wrap,
  type Wrapping,
} from "./x402.ts";

const types = {
  TransferWithAuthorization: [
    { name: "from", type: "address" },
    { name: "to", type: "address" },
    { name: "value", type: "uint256" },
    { name: "validAfter", type: "uint256" },
    { name: "validBefore", type: "uint256" },
    { name: "nonce", type: "bytes32" },
  ],
  CancelAuthorization: [
    { name: "authorizer", type: "address" },
    { name: "nonce", type: "bytes32" },
  ],
} as const;

/** Where a payment differs from a sound one of a cent, in x402 v2. */
export type Terms = Partial<Authorization & Wrapping & { signedForChainId: number }>;

/** An address that nobody has used. */
export const stranger = (): Address => privateKeyToAccount(generatePrivateKey()).address;

/** A new key, which holds no ether and so pays only by signing. */
export class Wallet {
  readonly key = generatePrivateKey();
  readonly account = privateKeyToAccount(this.key);
  readonly address = this.account.address;
  readonly #chain: Chain;

  constructor(chain: Chain) {
    this.#chain = chain;
  }

  /** Signs one payment, for `client.with(payment)`. */
  async sign(terms: Terms = {}): Promise<Payment> {
    const {
      version = 2,
      chainId = this.#chain.id,
      signedForChainId = chainId,
      asset = this.#chain.usdc,
      identifier,
      ...chosen
    } = terms;
    const authorization = {
      from: this.address,
      to: this.#chain.payTo,
      value: cent,
      validAfter: 0n,
      validBefore: secondsFromNow(300),
      nonce: randomNonce(),
      ...chosen,
    };
    const signature = await this.account.signTypedData({
      domain: { ...this.#domain(), chainId: signedForChainId, verifyingContract: asset },
      types,
      primaryType: "TransferWithAuthorization",
      message: authorization,
    });
    return wrap({ authorization, signature }, { version, chainId, asset, identifier });
  }

  /** Pays through the unmodified @x402/fetch, which signs afresh for every call. */
  async stockClient(client: Client): Promise<Client> {
    const { wrapFetchWithPayment, x402Client } = await import("@x402/fetch");
    const { ExactEvmScheme } = await import("@x402/evm/exact/client");
    const payer = new x402Client().register("eip155:*", new ExactEvmScheme(this.account));
    return client.through((inner) => wrapFetchWithPayment(inner, payer));
  }

  /** The same through the older x402-fetch, which speaks v1. */
  async stockClientV1(client: Client): Promise<Client> {
    const { wrapFetchWithPayment } = await import("x402-fetch");
    return client.through((inner) => wrapFetchWithPayment(inner, this.account) as Fetch);
  }

  /** What this wallet has paid the payee. */
  charges(): Promise<Charge[]> {
    return this.#chain.charges(this.address);
  }

  fund(cents: number): Promise<Hex> {
    return this.#chain.mint(this.address, BigInt(cents) * cent);
  }

  /** Gives all that it holds to a stranger. */
  async empty(): Promise<Hex> {
    const value = await this.#chain.balanceOf(this.address);
    return this.#chain.submit(await this.sign({ to: stranger(), value }));
  }

  /** Cancels a payment on chain. */
  async cancel({ authorization: { nonce } }: Payment): Promise<Hex> {
    const signature = await this.account.signTypedData({
      domain: this.#domain(),
      types,
      primaryType: "CancelAuthorization",
      message: { authorizer: this.address, nonce },
    });
    return this.#chain.cancel(this.address, nonce, signature);
  }

  #domain() {
    const { id: chainId, usdc: verifyingContract } = this.#chain;
    return { name: "USDC", version: "2", chainId, verifyingContract };
  }
}
