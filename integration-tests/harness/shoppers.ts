import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import type { Hex } from "viem";

import type { Cluster } from "./cluster.ts";
import { orLost, type Reply } from "./http.ts";
import { randomJob, Sleeper } from "./jobs.ts";
import { atOnce } from "./wait.ts";
import type { Wallet } from "./wallet.ts";
import { cent, type Payment } from "./x402.ts";

/** Gives numbers from 0 to below 1, the same ones for the same seed. It is mulberry32. */
export function seeded(seed: number): () => number {
  return () => {
    seed = (seed + 0x6d2b79f5) | 0;
    let mixed = Math.imul(seed ^ (seed >>> 15), seed | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** A client's own record of one thing that it set out to buy. */
export interface Purchase {
  operation: string;
  request: object;
  /** Of every payment that it signed for this. */
  nonces: Hex[];
  /** Every 200 that it got. */
  results: Reply[];
  /** What else came of its tries: a problem's code, or "lost". */
  setbacks: string[];
}

export interface Habits {
  seed: number;
  /** After this long with no reply, it hangs up and tries the other gateway. */
  timeoutMs: number;
  pauseMs: number;
  /** The share of purchases that it sends to both gateways at once. */
  racing: number;
}

const giveUpMs = 180_000;

/**
 * Paying clients that buy one thing after another, and retry until they have it. For each purchase
 * they either repeat one payment, or sign afresh at every try under one Idempotency-Key.
 */
export class Shoppers {
  readonly purchases: Purchase[] = [];
  /** Every shell job leaves this running in its sandbox. */
  readonly straggler = new Sleeper();
  finished = 0;
  #over = false;
  readonly #cluster: Cluster;
  readonly #habits: Habits;

  constructor(cluster: Cluster, habits: Habits) {
    this.#cluster = cluster;
    this.#habits = habits;
  }

  /** Shops until `work` is done, and then finishes what was begun. */
  async during(count: number, work: () => Promise<void>): Promise<void> {
    const wallets = await atOnce(Math.ceil(count / 2), () => this.#cluster.wallet(1_000_000));
    let open = true;
    const shop = async (index: number) => {
      const random = seeded(1000 * this.#habits.seed + index);
      while (open) await this.#buy(wallets[index % wallets.length] as Wallet, random);
    };
    const working = work().finally(() => (open = false));
    await Promise.all([atOnce(count, shop), working]).finally(() => (this.#over = true));
  }

  async #buy(wallet: Wallet, random: () => number): Promise<void> {
    const [inShell, signsAfresh, races] = [random() < 0.25, random() < 0.5, random() < this.#habits.racing];
    const firstTurn = Math.floor(2 * random());
    const request = inShell
      ? { command: `${this.straggler.command} & sleep 0.05; ${randomJob().command}` }
      : { tool: { name: "hash_generate", args: { input: randomUUID() } }, dryRun: false };
    const operation = inShell ? "exec" : "hash_generate";
    const purchase: Purchase = { operation, request, nonces: [], results: [], setbacks: [] };
    this.purchases.push(purchase);

    const sign = async (): Promise<Payment> => {
      const payment = await wallet.sign({ value: inShell ? cent : 5n * cent });
      purchase.nonces.push(payment.authorization.nonce);
      return payment;
    };
    const only = signsAfresh ? undefined : await sign();
    const key: Record<string, string> = signsAfresh ? { "Idempotency-Key": randomUUID() } : {};
    const persist = async (turn: number) => {
      for (const giveUp = Date.now() + giveUpMs; Date.now() < giveUp && !this.#over; ++turn) {
        const impatience = new AbortController();
        const client = this.#cluster.gateway(turn).until(impatience.signal).with(key).with(only ?? (await sign()));
        const timer = setTimeout(() => impatience.abort(), this.#habits.timeoutMs);
        const reply = await orLost(client.post(inShell ? "/exec" : "/exec/tool", request));
        clearTimeout(timer);
        if (reply?.status === 200) return purchase.results.push(reply);
        if (reply && reply.status !== 503) throw new Error(`A sound purchase got ${reply.text}`);
        purchase.setbacks.push(reply ? String(reply.json.code) : "lost");
        await sleep(this.#habits.pauseMs);
      }
      throw new Error(`A purchase never got its result: ${purchase.setbacks.slice(-5).join()}`);
    };
    await atOnce(races ? 2 : 1, (index) => persist(firstTurn + index));
    ++this.finished;
  }
}
