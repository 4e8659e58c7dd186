import { causeOf, log } from "./log.ts";
import type { Marketplace } from "./marketplace.ts";
import type { Seller } from "./seller.ts";

const jobsAtOnce = 16;

/** Hands each active job to the seller: a bounded number at once, and none twice at once. */
export class Dispatcher {
  readonly #marketplace: Marketplace;
  readonly #seller: Seller;
  readonly #waiting = new Set<bigint>();
  readonly #working = new Set<bigint>();
  #listing = false;
  #stale = false;

  constructor(marketplace: Marketplace, seller: Seller) {
    this.#marketplace = marketplace;
    this.#seller = seller;
  }

  /** Looks at every active job. Calls that come during a look share the next. It never rejects. */
  async sweep(): Promise<void> {
    this.#stale = true;
    if (this.#listing) return;
    this.#listing = true;
    while (this.#stale) {
      this.#stale = false;
      try {
        for (const id of await this.#marketplace.activeJobs()) this.#waiting.add(id);
      } catch (error) {
        log("warning", "cannot list the jobs", { cause: causeOf(error) });
      }
      this.#startWaiting();
    }
    this.#listing = false;
  }

  #startWaiting(): void {
    for (const id of this.#waiting) {
      if (this.#working.size === jobsAtOnce) return;
      if (!this.#working.has(id)) void this.#work(id);
    }
  }

  async #work(id: bigint): Promise<void> {
    this.#waiting.delete(id);
    this.#working.add(id);
    try {
      await this.#seller.advance(id);
    } catch (error) {
      log("warning", "a job is held up", { acp_job: String(id), cause: causeOf(error) });
    }
    this.#working.delete(id);
    this.#startWaiting();
  }
}
