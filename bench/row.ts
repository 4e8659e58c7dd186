import type { Defer } from "./cleanup.ts";

/** What Tollbox's figure has to be: as a multiple of the baseline's, or in its own unit. */
export type Target = { is: "at least" | "at most" } & ({ ratio: number } | { amount: number });

export interface Figure {
  /** Its key in a turn's values. */
  key: string;
  label: string;
  unit: string;
  /** With none it is only shown, and less is better. */
  target?: Target;
  /** Not every machine can measure it. It is left out if Tollbox's turns lack it. */
  optional?: boolean;
}

/** Where a call's time went, in microseconds. */
export interface Profile {
  /** CPU time for each call, by process. */
  cpu: Record<string, number>;
  /** The mean wall time of each step of the gateway's pipeline. */
  steps: Record<string, number>;
}

/** One side, measured once. */
export interface Turn {
  values: Record<string, number>;
  profile?: Profile;
}

export interface Pace {
  seconds: number;
  warmUpSeconds: number;
}

export interface Setup {
  /** The smoke form: all the checks, and figures that mean nothing. */
  quick: boolean;
  /** For what stays up until the row's last turn. */
  defer: Defer;
}

export type TakeTurn = (pace: Pace) => Promise<Turn>;

/** Sets one side up. Both sides are set up before either takes a turn. */
export type Prepare = (setup: Setup) => TakeTurn | Promise<TakeTurn>;

export const sides = ["tollbox", "baseline"] as const;
export type Side = (typeof sides)[number];

/** One line of the table: the same work, done by Tollbox and by a baseline. */
export interface Row {
  name: string;
  work: string;
  baseline: string;
  figures: Figure[];
  /** How long a turn is timed, unless the command line says. With none, a turn is a fixed piece of work. */
  seconds?: number;
  /** For a row that is slow, or whose turns hardly differ. */
  mostTurns?: number;
  prepare: Record<Side, Prepare>;
}

export const atLeast = (ratio: number): Target => ({ is: "at least", ratio });
export const atMost = (ratio: number): Target => ({ is: "at most", ratio });

export const rate = (target: Target): Figure => ({ key: "rate", label: "rate", unit: "/s", target });
export const p50 = (target: Target): Figure => ({ key: "p50", label: "p50", unit: "ms", target });
export const p99 = (target: Target): Figure => ({ key: "p99", label: "p99", unit: "ms", target });
