import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import type { Hex } from "viem";

import type { Cluster } from "./cluster.ts";
import { type Client, type HeaderMap, orLost, type Reply } from "./http.ts";
import { randomJob, Sleeper } from "./jobs.ts";
import { AllowancePurse, CreditPurse, type Purse, SigningPurse, type Tender } from "./purses.ts";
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

interface Item {
  operation: string;
  path: string;
  request: object;
  cents: number;
}

/** A client's own record of one thing that it set out to buy. */
export interface Purchase extends Item {
  purse: Purse;
  /** Of every payment that it signed for this. */
  nonces: Hex[];
  /** Every 200 that it got. */
  results: Reply[];
  /** What else came of its tries: a problem's code, or "lost". */
  setbacks: string[];
}

/** One thing that a client did in a session, whose every command appends a line to one file. */
export interface Step {
  kind: "command" | "pause" | "snapshot" | "read";
  /** Whether the client was told of a rollback before it had the answer. */
  rolledBack: boolean;
  /** The line that a command appends. */
  line?: string;
  /** The file, as the answer showed it. */
  file?: string;
}

/** A client's own record of one session. */
export interface Tenancy {
  id: string;
  /** Its start and its extensions. */
  time: Purchase[];
  /** If it is a fork, the snapshot that it started from. */
  forkedAt?: Step;
  steps: Step[];
  /** From this step on, a resume that the client gave up on could still arrive, and accept a rollback. */
  strayResumeAt: number;
  /** As the stop gave it. */
  state: string;
}

export interface Habits {
  seed: number;
  /** After this long with no reply, it hangs up and tries the other gateway. */
  timeoutMs: number;
  pauseMs: number;
  /** The share of purchases that it sends to both gateways at once. */
  racing: number;
  /** Without this, all pay by signing, and buy only one-shot jobs with small replies. */
  varied?: boolean;
}

interface Shopper {
  purse: Purse;
  random: () => number;
}

interface Snapshot {
  id: string;
  step: Step;
  remove(): Promise<unknown>;
}

/** Says whether a request that got this refusal should be sent again, once it has done what that takes. */
type Recovery = (refusal: Reply) => Promise<boolean>;

const giveUpMs = 180_000;
const mostCommands = 8;

/**
 * Paying clients that buy one thing after another, and retry until they have it or hear that they
 * never will. They either repeat one payment, or send every try under one Idempotency-Key.
 */
export class Shoppers {
  readonly purses: Purse[] = [];
  readonly purchases: Purchase[] = [];
  readonly tenancies: Tenancy[] = [];
  /** Every shell job leaves this running in its sandbox. */
  readonly straggler = new Sleeper();
  finished = 0;
  /** Once one has failed, no purchase will finish, and `during` waits only for its work. */
  over = false;
  readonly #cluster: Cluster;
  readonly #habits: Habits;

  constructor(cluster: Cluster, habits: Habits) {
    this.#cluster = cluster;
    this.#habits = habits;
  }

  /** Shops until `work` is done, and then finishes what was begun. Each two share a purse. */
  async during(count: number, work: () => Promise<void>): Promise<void> {
    const { seed, varied } = this.#habits;
    const kinds = varied ? [SigningPurse, CreditPurse, AllowancePurse] : [];
    for (let index = 0; 2 * index < count; ++index) {
      this.purses.push(await (kinds[index % 4] ?? SigningPurse).open(this.#cluster));
    }
    let open = true;
    const shop = async (index: number) => {
      const shopper = { purse: this.purses[index >> 1] as Purse, random: seeded(1000 * seed + index) };
      const keepsSessions = varied && index % 2 === 1;
      while (open) await (keepsSessions ? this.#useSession(shopper) : this.#buyOneShot(shopper));
    };
    const working = work().finally(() => (open = false));
    await Promise.all([atOnce(count, shop), working]).finally(() => {
      this.over = true;
      return working.catch(() => undefined);
    });
  }

  async #buyOneShot(shopper: Shopper): Promise<void> {
    const tool = { name: "hash_generate", args: { input: randomUUID() } };
    const command = `${this.straggler.command} & sleep 0.05; ${this.#noise(shopper)}${randomJob().command}`;
    const item: Item =
      shopper.random() < 0.25
        ? { operation: "exec", path: "/exec", request: { command }, cents: 1 }
        : { operation: "hash_generate", path: "/exec/tool", request: { tool, dryRun: false }, cents: 5 };
    await this.#buy(shopper, await this.#tender(shopper, item.cents), item);
  }

  /** Works in a session, and then perhaps in a fork of it. */
  async #useSession(shopper: Shopper): Promise<void> {
    const tender = await this.#tender(shopper, 2 * (10 + mostCommands) + 1);
    const snapshot = await this.#work(shopper, tender);
    if (snapshot) await this.#work(shopper, tender, snapshot);
  }

  async #work(shopper: Shopper, tender: Tender, source?: Snapshot): Promise<Snapshot | undefined> {
    const request = source ? { snapshot: source.id } : {};
    const start = await this.#buy(shopper, tender, { operation: "sandbox_start", path: "/sessions", request, cents: 5 });
    await source?.remove();
    const started = start.results[0]?.json;
    if (!started) return;
    const id = String(started.sessionId);
    const tenancy: Tenancy = { id, time: [start], forkedAt: source?.step, steps: [], strayResumeAt: Infinity, state: "" };
    const path = `/sessions/${id}`;
    const headers = { ...tender.headers, "X-Session-Token": String(started.sessionToken) };
    const begin = (kind: Step["kind"], line?: string) => {
      const step: Step = { kind, line, rolledBack: false };
      tenancy.steps.push(step);
      return step;
    };

    const call = (method: string, path: string, setbacks: string[] = [], recover?: Recovery) =>
      this.#persist(setbacks, 0, (client) => client.with(headers).send(path, { method }), recover);
    const resume = async () => {
      const setbacks: string[] = [];
      const reply = await call("POST", `${path}/resume`, setbacks);
      if (reply.status !== 200) throw new Error(`A resume got ${reply.text}`);
      if (setbacks.includes("lost")) tenancy.strayResumeAt = Math.min(tenancy.strayResumeAt, tenancy.steps.length - 1);
    };
    // A pause that the client gave up on can arrive late too, and a dead gateway's command is busy for a while.
    const recover: Recovery = async ({ json: { code } }) => {
      if (code === "session_rolled_back") (tenancy.steps.at(-1) as Step).rolledBack = true;
      if (code === "session_rolled_back" || code === "session_paused") await resume();
      else if (code !== "session_busy") return false;
      return true;
    };
    const buy = (operation: string, below: string, request: object, cents: number) =>
      this.#buy(shopper, { ...tender, headers }, { operation, path: path + below, request, cents }, recover);

    let snapshot: Snapshot | undefined;
    const count = Math.ceil(mostCommands * shopper.random());
    const [pauseAt, snapshotAt] = [Math.floor(count * shopper.random()), source ? -1 : Math.floor(1.5 * count * shopper.random())];
    for (let index = 0; index < count; ++index) {
      const step = begin("command", randomUUID());
      if (index === 0 && shopper.random() < 0.3) tenancy.time.push(await buy("sandbox_extend", "/extend", {}, 5));
      const command = `echo ${step.line} >> log; sleep 0.05; ${this.#noise(shopper)}cat log`;
      const result = (await buy("sandbox_exec", "/exec", { command }, 1)).results[0]?.json;
      if (result?.success) step.file = String(result.stdout);

      if (index === pauseAt) {
        const step = begin("pause");
        const reply = await call("POST", `${path}/pause`, [], recover);
        if (reply.status !== 200) throw new Error(`A pause got ${reply.text}`);
        step.rolledBack ||= reply.json.pausedBy === "crash";
        await resume();
      }
      if (index === snapshotAt) {
        const step = begin("snapshot");
        const taken = (await buy("sandbox_snapshot", "/snapshots", {}, 1)).results[0]?.json;
        if (taken) snapshot = { id: String(taken.snapshotId), step, remove: () => call("DELETE", `/snapshots/${String(taken.snapshotId)}`) };
      }
    }
    const last = begin("read");
    const file = await call("GET", `${path}/files/log`, [], recover);
    if (file.status !== 200 && file.status !== 404) throw new Error(`A read got ${file.text}`);
    last.file = file.status === 200 ? file.text : "";
    tenancy.state = String((await call("DELETE", path)).json.state);
    this.tenancies.push(tenancy);
    return snapshot;
  }

  /** Now and then, the start of a command that makes its reply about 6 MB of JSON. */
  #noise({ random }: Shopper): string {
    return this.#habits.varied && random() < 0.02 ? "head -c 1000000 /dev/zero >&2; " : "";
  }

  #tender(shopper: Shopper, cents: number): Promise<Tender> {
    return shopper.purse.tender(cents, async (credit, tender) => {
      const request = { amount: (credit / 100).toFixed(2) };
      const { results } = await this.#buy(shopper, tender, { operation: "credits", path: "/credits", request, cents: credit });
      return results[0] as Reply;
    });
  }

  async #buy({ purse, random }: Shopper, { headers, wallet }: Tender, item: Item, recover?: Recovery): Promise<Purchase> {
    const [prefersKey, races, firstTurn] = [random() < 0.5, random() < this.#habits.racing, Math.floor(2 * random())];
    const purchase: Purchase = { ...item, purse, nonces: [], results: [], setbacks: [] };
    this.purchases.push(purchase);

    const sign = async (payer: Wallet): Promise<Payment> => {
      const payment = await payer.sign({ value: BigInt(item.cents) * cent });
      purchase.nonces.push(payment.authorization.nonce);
      return payment;
    };
    const givesSecret = item.operation === "credits" || item.operation === "sandbox_start";
    const only = wallet && !prefersKey && !givesSecret ? await sign(wallet) : undefined;
    const key: HeaderMap = only ? {} : { "Idempotency-Key": randomUUID() };
    const send = async (client: Client) => {
      const payment = only ?? (wallet ? await sign(wallet) : {});
      return client.with({ ...headers, ...key }).with(payment).post(item.path, item.request);
    };
    for (const reply of await atOnce(races ? 2 : 1, (index) => this.#persist(purchase.setbacks, firstTurn + index, send, recover))) {
      if (reply.status === 200) purchase.results.push(reply);
      else if (reply.status === 410 && item.operation.startsWith("sandbox_")) purchase.setbacks.push(String(reply.json.code));
      else throw new Error(`A sound ${item.operation} got ${reply.text}, after [${purchase.setbacks.join()}]`);
    }
    ++this.finished;
    return purchase;
  }

  /** Tries the gateways in turn until the answer is not a 503, nor a refusal that it can recover from. */
  async #persist(setbacks: string[], turn: number, send: (client: Client) => Promise<Reply>, recover?: Recovery): Promise<Reply> {
    for (const giveUp = Date.now() + giveUpMs; Date.now() < giveUp && !this.over; ++turn) {
      const impatience = new AbortController();
      const timer = setTimeout(() => impatience.abort(), this.#habits.timeoutMs);
      const reply = await orLost(send(this.#cluster.gateway(turn).until(impatience.signal)));
      clearTimeout(timer);
      if (reply && reply.status !== 503 && !(await recover?.(reply))) return reply;
      setbacks.push(reply ? String(reply.json.code) : "lost");
      await sleep(this.#habits.pauseMs);
    }
    throw new Error(`A request was never answered: ${setbacks.slice(-5).join()}`);
  }
}
