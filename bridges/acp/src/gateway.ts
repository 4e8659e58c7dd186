import { z } from "zod";

import type { Config } from "./config.ts";

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

// Longer than a job may queue and run.
const patienceMs = 300_000;

// Asking again would not change these.
const finalStatuses = [400, 403, 409, 410, 413];

const problem = z.object({ code: z.string(), detail: z.string() });
const envelope = z.object({ jobId: z.string(), paymentProtocol: z.string() });

export interface Refusal {
  refusal: string;
}

export interface Result {
  jobId: string;
  /** The reply, less what differs between replays. So a job has only one deliverable. */
  deliverable: string;
}

function stable(reply: string): string {
  // A JavaScript number would round a long integer, and the receipt's digest would not match.
  const keepDigits = (_: string, value: unknown, context?: { source: string }) =>
    typeof value === "number" && context ? JSON.rawJSON(context.source) : value;
  const fields = JSON.parse(reply, keepDigits) as Record<string, unknown>;
  return JSON.stringify({ ...fields, replayed: undefined, latencyMs: undefined });
}

/** Throws where it is worth asking again. */
async function refusalIn(response: Response): Promise<Refusal> {
  const { data } = problem.safeParse(await response.json().catch(() => undefined));
  const final = finalStatuses.includes(response.status) && data?.code !== "approval_required";
  if (data && final) return { refusal: data.detail };
  throw new Error(`the gateway answers ${response.status}: ${data?.detail ?? response.statusText}`);
}

/** Tollbox, as any client sees it. */
export class Gateway {
  readonly #config: Config;

  constructor(config: Config) {
    this.#config = config;
  }

  /**
   * Finds a request's faults without running it: a sound one with no key is asked to pay.
   * Throws if the gateway could not run it now, so that no buyer's money is locked up for it.
   */
  async check(route: string, request: string): Promise<Refusal | undefined> {
    // The gateway takes an empty request for a directory's probe, and would quote it a price.
    const empty = /^\s*(\{\s*\})?\s*$/.test(request);
    const response = await this.#post(route, empty ? '{"agentId": "acp"}' : request, {});
    if (!response.ok && ![401, 402].includes(response.status)) return refusalIn(response);
    await response.body?.cancel();
    return undefined;
  }

  /** Runs the request once for this ACP job, however often it is called. */
  async run(acpJob: bigint, route: string, request: string): Promise<Result | Refusal> {
    const { apiKey, chainId, contract } = this.#config;
    const response = await this.#post(route, request, {
      "X-API-Key": apiKey,
      "Idempotency-Key": `acp:${chainId}:${contract.toLowerCase()}:${acpJob}`,
    });
    if (!response.ok) return refusalIn(response);
    const reply = await response.text();
    const { jobId, paymentProtocol } = envelope.parse(JSON.parse(reply));
    if (paymentProtocol !== "acp") {
      throw new Error("the API key must have `billing: external` and `protocol: acp`");
    }
    return { jobId, deliverable: stable(reply) };
  }

  #post(route: string, body: string, headers: Record<string, string>): Promise<Response> {
    return fetch(this.#config.gatewayUrl + route, {
      method: "POST",
      headers: { "Content-Type": "application/json", ...headers },
      body,
      signal: AbortSignal.timeout(patienceMs),
    });
  }
}
