// The ways in which the shoppers pay: by signing, on credit, and on an allowance.

import assert from "node:assert/strict";

import type { Address } from "viem";

import type { Cluster } from "./cluster.ts";
import { type HeaderMap, type Reply, retrying } from "./http.ts";
import { SmartAccount } from "./smart-account.ts";
import type { Wallet } from "./wallet.ts";
import { cent } from "./x402.ts";

const fundedCents = 1_000_000;

/** What goes with a paid request: an account's key, a payment from a wallet, or both. */
export interface Tender {
  headers: HeaderMap;
  wallet?: Wallet;
}

export type BuyCredit = (cents: number, tender: Tender) => Promise<Reply>;

/** One wallet's money, wherever it is kept. Several shoppers may share it. */
export abstract class Purse {
  protected readonly cluster: Cluster;
  protected readonly address: Address;
  /** The key of each of its accounts, by the account's id. */
  protected readonly keys = new Map<string, string>();

  constructor(cluster: Cluster, address: Address) {
    this.cluster = cluster;
    this.address = address;
  }

  /** Makes sure that it can pay this much more, and says how. */
  abstract tender(cents: number, buyCredit: BuyCredit): Promise<Tender>;

  /** Whether the audit means this purse by that payer. */
  isCalled(payer: string): boolean {
    return payer.toLowerCase() === this.address.toLowerCase() || this.keys.has(payer.replace("account:", ""));
  }

  /** What it is poorer by, going by the chain and by GET /account. */
  async spent(): Promise<bigint> {
    let worth = await this.cluster.chain.balanceOf(this.address);
    for (const key of this.keys.values()) {
      const { json } = await retrying(() => this.cluster.http.with({ "X-API-Key": key }).get("/account"));
      worth += "dailyLimit" in json ? -units(json.owed) : units(json.balance);
    }
    return BigInt(fundedCents) * cent - worth;
  }
}

/** Dollars as text, in millionths. */
export function units(dollars: unknown): bigint {
  return BigInt(Math.round(1e6 * Number(dollars)));
}

export class SigningPurse extends Purse {
  readonly #wallet: Wallet;

  constructor(cluster: Cluster, wallet: Wallet) {
    super(cluster, wallet.address);
    this.#wallet = wallet;
  }

  static async open(cluster: Cluster): Promise<Purse> {
    return new SigningPurse(cluster, await cluster.wallet(fundedCents));
  }

  tender(): Promise<Tender> {
    return Promise.resolve({ headers: {}, wallet: this.#wallet });
  }
}

/** Buys credit a dollar at a time, so that many top-ups meet faults. */
export class CreditPurse extends Purse {
  readonly #wallet: Wallet;
  #centsLeft = 0;
  #headers: Promise<HeaderMap> = Promise.resolve({});

  constructor(cluster: Cluster, wallet: Wallet) {
    super(cluster, wallet.address);
    this.#wallet = wallet;
  }

  static async open(cluster: Cluster): Promise<Purse> {
    return new CreditPurse(cluster, await cluster.wallet(fundedCents));
  }

  async tender(cents: number, buyCredit: BuyCredit): Promise<Tender> {
    this.#centsLeft -= cents;
    if (this.#centsLeft < 0) {
      this.#centsLeft += 100;
      this.#headers = this.#headers.then(async (headers) => {
        const { json } = await buyCredit(100, { headers, wallet: this.#wallet });
        if (this.keys.size > 0) return headers;
        this.keys.set(String(json.jobId), String(json.apiKey));
        return { "X-API-Key": String(json.apiKey) };
      });
    }
    return { headers: await this.#headers };
  }
}

/** Grants a new allowance for every five dollars that it spends. */
export class AllowancePurse extends Purse {
  readonly #account: SmartAccount;
  #centsLeft = 0;
  #headers: Promise<HeaderMap> = Promise.resolve({});

  constructor(cluster: Cluster, account: SmartAccount) {
    super(cluster, account.address);
    this.#account = account;
  }

  static async open(cluster: Cluster): Promise<Purse> {
    return new AllowancePurse(cluster, await SmartAccount.deploy(cluster, fundedCents));
  }

  async tender(cents: number): Promise<Tender> {
    if (this.#centsLeft < cents) [this.#centsLeft, this.#headers] = [500, this.#grant(1000)];
    this.#centsLeft -= cents;
    return { headers: await this.#headers };
  }

  async #grant(cents: number): Promise<HeaderMap> {
    const application = await this.#account.application(await this.#account.delegate(cents));
    let turn = 0;
    const { status, text, json } = await retrying(() => this.cluster.gateway(turn++).post("/allowances", application));
    assert.equal(status, 200, text);
    this.keys.set(String(json.accountId), String(json.apiKey));
    return { "X-API-Key": String(json.apiKey) };
  }
}
