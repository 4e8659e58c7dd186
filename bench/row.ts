/** What Tollbox's figure, divided by the baseline's, has to be. */
export interface Target {
  is: "at least" | "at most" | "under";
  ratio: number;
}

export interface Figure {
  /** Its key in a turn's values. */
  key: string;
  label: string;
  unit: string;
  target: Target;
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
  /** The smoke form: all the checks, and figures that mean nothing. */
  quick: boolean;
}

export const sides = ["tollbox", "baseline"] as const;
export type Side = (typeof sides)[number];

/** A row at work. It may keep between turns what is slow to make. */
export interface Contest extends Record<Side, () => Promise<Turn>> {
  close?: () => Promise<void>;
}

/** One line of the table: the same work, done by Tollbox and by a baseline. */
export interface Row {
  name: string;
  work: string;
  baseline: string;
  figures: Figure[];
  /** How long a turn is timed, unless the command line says. */
  seconds: number;
  open: (pace: Pace) => Contest;
}

export const atLeast = (ratio: number): Target => ({ is: "at least", ratio });
export const atMost = (ratio: number): Target => ({ is: "at most", ratio });
export const under = (ratio: number): Target => ({ is: "under", ratio });

export const rate = (target: Target): Figure => ({ key: "rate", label: "rate", unit: "/s", target });
export const p50 = (target: Target): Figure => ({ key: "p50", label: "p50", unit: "ms", target });
export const p99 = (target: Target): Figure => ({ key: "p99", label: "p99", unit: "ms", target });
