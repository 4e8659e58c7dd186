import { waitFor } from "./wait.ts";

/** Before the server has heard of a call, or after it has answered and before the caller knows. */
export type Moment = "before" | "after";

export interface Call {
  method: string;
  request: Buffer;
}

export interface HeldCall extends Call {
  /** Lets it go on, even if its caller has given up meanwhile. */
  pass(): void;
  /** Fails it, as a broken connection would. */
  drop(): void;
}

/** Holds the calls that it catches, until it is lifted. */
export class Trap {
  readonly caught: HeldCall[] = [];
  readonly #method: string;
  readonly #moment: Moment;
  #text = "";
  #dropping = false;
  #lifted = false;

  constructor(moment: Moment, method: string) {
    this.#moment = moment;
    this.#method = method;
  }

  /** Catches only requests that hold this text or hex, such as a wallet's address. */
  about(text: string): this {
    this.#text = text.replace(/^0x/, "").toLowerCase();
    return this;
  }

  /** Fails each call as it is caught. */
  dropping(): this {
    this.#dropping = true;
    return this;
  }

  /** Waits until it has caught `count` calls, and returns the last of them. */
  reached(count = 1): Promise<HeldCall> {
    return waitFor(`call ${count} ${this.#moment} ${this.#method}`, () => this.caught[count - 1]);
  }

  /** Catches no more, and passes or drops what it still holds. */
  lift(fate: "pass" | "drop" = "pass"): void {
    this.#lifted = true;
    for (const call of this.caught) call[fate]();
  }

  /** Resolves to whether the call may go on. */
  admit(moment: Moment, call: Call): Promise<boolean> {
    if (this.#lifted || moment !== this.#moment || !this.#wants(call)) return Promise.resolve(true);
    return new Promise((resolve) => {
      this.caught.push({ ...call, pass: () => resolve(true), drop: () => resolve(false) });
      if (this.#dropping) resolve(false);
    });
  }

  #wants({ method, request }: Call): boolean {
    const named = this.#method === "*" || this.#method === method;
    return named && request.toString("latin1").toLowerCase().includes(this.#text);
  }
}

/** A loopback proxy between two parts of a stack. The method "*" stands for all. */
export abstract class Tap {
  #traps: Trap[] = [];
  #forwarded: string[] = [];

  /** Holds each call of the method at that moment, until the trap is lifted. */
  hold(moment: Moment, method: string): Trap {
    const trap = new Trap(moment, method);
    this.#traps.push(trap);
    return trap;
  }

  /** Fails each call of the method at that moment, until the trap is lifted. */
  drop(moment: Moment, method: string): Trap {
    return this.hold(moment, method).dropping();
  }

  /** The methods of the calls that were forwarded since the last reset, in order. */
  get forwarded(): string[] {
    return [...this.#forwarded];
  }

  /** How many calls of the method were forwarded since the last reset. */
  count(method: string): number {
    return this.#forwarded.filter((name) => name === method).length;
  }

  /** Lifts every trap, and counts from zero. */
  reset(): void {
    for (const trap of this.#traps) trap.lift("drop");
    this.#traps = [];
    this.#forwarded = [];
  }

  abstract close(): void;

  /**
   * Takes one message, which may be a batch of calls, past the traps. Resolves to the server's
   * answer, or to undefined if a trap dropped it or the server did not answer.
   */
  protected async relay<T>(calls: Call[], forward: () => Promise<T>): Promise<T | undefined> {
    if (!(await this.#admit("before", calls))) return undefined;
    this.#forwarded.push(...calls.map((call) => call.method));
    const answer = await forward().catch(() => undefined);
    return answer !== undefined && (await this.#admit("after", calls)) ? answer : undefined;
  }

  async #admit(moment: Moment, calls: Call[]): Promise<boolean> {
    for (const trap of this.#traps) {
      const verdicts = await Promise.all(calls.map((call) => trap.admit(moment, call)));
      if (verdicts.includes(false)) return false;
    }
    return true;
  }
}
