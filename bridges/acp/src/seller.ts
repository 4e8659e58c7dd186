import { formatUnits, zeroAddress } from "viem";

import type { Config, Offering } from "./config.ts";
import type { Escrow, Job } from "./escrow.ts";
import type { Gateway } from "./gateway.ts";
import { log } from "./log.ts";
import type { Marketplace } from "./marketplace.ts";

const declined = "Declined, and nothing is charged: ";
const claimAtExpiry = "We cannot release your funds. Call claimRefund once the job has expired.";

const same = (one: string, other: string) => one.toLowerCase() === other.toLowerCase();

/**
 * Takes a job one step further, from what the chain and the marketplace say of it now. It keeps
 * nothing, and each step is safe to repeat, so it can die at any point.
 */
export class Seller {
  readonly #config: Config;
  readonly #escrow: Escrow;
  readonly #marketplace: Marketplace;
  readonly #gateway: Gateway;

  constructor(config: Config, escrow: Escrow, marketplace: Marketplace, gateway: Gateway) {
    this.#config = config;
    this.#escrow = escrow;
    this.#marketplace = marketplace;
    this.#gateway = gateway;
  }

  async advance(id: bigint): Promise<void> {
    const job = await this.#escrow.job(id);
    const ourTurn = job.state === "open" || job.state === "funded";
    const us = this.#config.wallet.address;
    if (!ourTurn || !same(job.provider, us) || job.expires <= new Date()) return;

    const messages = await this.#marketplace.messages(id);
    if (messages.some(({ from, content }) => same(from, us) && content.startsWith(declined))) {
      await this.#escrow.reject(id);
      return;
    }
    const offering = this.#config.offerings.get(job.description);
    if (!offering) {
      return this.#decline(
        job,
        `the offerings are ${[...this.#config.offerings.keys()].join(", ")}.`,
      );
    }
    if (job.hook !== zeroAddress) return this.#decline(job, "create the job with no hook.");

    // Only the first counts: it is the one that was priced.
    const request = messages.find(
      ({ from, contentType }) => contentType === "requirement" && same(from, job.client),
    )?.content;
    if (request === undefined) return;
    await (job.state === "open"
      ? this.#quote(job, offering, request)
      : this.#fulfil(job, offering, request));
  }

  async #quote(job: Job, { route, price }: Offering, request: string): Promise<void> {
    if (job.budget !== 0n) return;
    const fault = await this.#gateway.check(route, request);
    if (fault) return this.#decline(job, fault.refusal);
    await this.#escrow.setBudget(job.id, price);
    log("info", "priced", { acp_job: String(job.id) });
  }

  async #fulfil(job: Job, { route, price }: Offering, request: string): Promise<void> {
    if (job.budget < price) return this.#decline(job, `the price is $${formatUnits(price, 6)}.`);
    const outcome = await this.#gateway.run(job.id, route, request);
    if ("refusal" in outcome) return this.#decline(job, outcome.refusal);
    // In this order, so that whoever was charged has the result.
    await this.#marketplace.deliver(job.id, outcome.deliverable);
    await this.#escrow.submit(job.id, outcome.deliverable);
    log("info", "delivered", { acp_job: String(job.id), job_id: outcome.jobId });
  }

  async #decline(job: Job, reason: string): Promise<void> {
    await this.#marketplace.say(job.id, declined + reason);
    log("info", "declined", { acp_job: String(job.id) });
    if (await this.#escrow.reject(job.id)) return;
    log("warning", "the contract does not let us reject it", { acp_job: String(job.id) });
    if (job.state === "funded") await this.#marketplace.say(job.id, claimAtExpiry);
  }
}
