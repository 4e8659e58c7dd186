import { EventSource } from "eventsource";
import { z } from "zod";

import type { Config } from "./config.ts";

const patienceMs = 30_000;

/** What an agent signs to log in. */
export const agentAuth = (chainId: number) =>
  ({
    domain: { name: "ACP", version: "1", chainId },
    types: {
      AgentAuth: [
        { name: "wallet", type: "address" },
        { name: "chainId", type: "uint256" },
        { name: "issuedAt", type: "uint256" },
      ],
    },
    primaryType: "AgentAuth",
  }) as const;

const login = z.object({ data: z.object({ token: z.string() }) });
const listedJob = z.object({ chainId: z.number(), onChainJobId: z.coerce.bigint() });
const jobList = z.object({ jobs: z.array(listedJob).nullish() });
const history = z.object({ entries: z.array(z.unknown()) });
const message = z.object({ from: z.string(), contentType: z.string(), content: z.string() });

export type Message = z.infer<typeof message>;

/** Virtuals' hosted API, which carries each job's input and output. It throws on any failure. */
export class Marketplace {
  readonly #config: Config;
  #token = "";
  #stream: EventSource | undefined;

  constructor(config: Config) {
    this.#config = config;
  }

  /** The ids of this agent's unfinished jobs on our chain. */
  async activeJobs(): Promise<bigint[]> {
    const { jobs } = jobList.parse(await (await this.#ask("/jobs")).json());
    const ours = (jobs ?? []).filter((job) => job.chainId === this.#config.chainId);
    return ours.map((job) => job.onChainJobId);
  }

  /** Oldest first. */
  async messages(job: bigint): Promise<Message[]> {
    const response = await this.#ask(`/chats/${this.#config.chainId}/${job}/history`);
    const { entries } = history.parse(await response.json());
    return entries.flatMap((entry) => message.safeParse(entry).data ?? []);
  }

  async say(job: bigint, content: string): Promise<void> {
    const path = `/chats/${this.#config.chainId}/${job}/message`;
    await this.#ask(path, { content, contentType: "text" });
  }

  async deliver(job: bigint, deliverable: string): Promise<void> {
    await this.#ask(`/jobs/${this.#config.chainId}/${job}/deliverable`, { deliverable });
  }

  /** Calls `onNews` when anything happens to a job. Call it again to mend a stream that closed. */
  listen(onNews: () => void): void {
    if (this.#stream && this.#stream.readyState !== EventSource.CLOSED) return;
    const chains = { "x-supported-chains": JSON.stringify([this.#config.chainId]) };
    this.#stream = new EventSource(`${this.#config.marketplaceUrl}/chats/stream`, {
      fetch: (url, { headers, signal }) =>
        this.#fetch(url, { signal: signal as AbortSignal }, { ...headers, ...chains }),
    });
    this.#stream.onmessage = onNews;
  }

  async #ask(path: string, body?: object): Promise<Response> {
    const init = { ...(body && post(body)), signal: AbortSignal.timeout(patienceMs) };
    const response = await this.#fetch(this.#config.marketplaceUrl + path, init, jsonHeaders);
    if (!response.ok) throw new Error(`the marketplace answers ${response.status} to ${path}`);
    return response;
  }

  async #fetch(url: string | URL, init: RequestInit, headers: object): Promise<Response> {
    const send = () =>
      fetch(url, { ...init, headers: { ...headers, Authorization: `Bearer ${this.#token}` } });
    const response = this.#token ? await send() : undefined;
    if (response && response.status !== 401) return response;
    this.#token = await this.#logIn();
    return send();
  }

  async #logIn(): Promise<string> {
    const { chainId, marketplaceUrl, wallet } = this.#config;
    const issuedAt = Date.now();
    const signature = await wallet.signTypedData({
      ...agentAuth(chainId),
      message: { wallet: wallet.address, chainId: BigInt(chainId), issuedAt: BigInt(issuedAt) },
    });
    const response = await fetch(`${marketplaceUrl}/auth/agent`, {
      ...post({ walletAddress: wallet.address, signature, issuedAt, chainId }),
      headers: jsonHeaders,
      signal: AbortSignal.timeout(patienceMs),
    });
    if (response.ok) return login.parse(await response.json()).data.token;
    throw new Error(
      `the marketplace answers ${response.status} to our login; is ${wallet.address} a registered agent?`,
    );
  }
}

const jsonHeaders = { "Content-Type": "application/json" };
const post = (body: object) => ({ method: "POST", body: JSON.stringify(body) });
