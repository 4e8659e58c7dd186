// What `bench/run --soak --json` writes.

import type { Footprint } from "../meters/processes.ts";
import type { Machine } from "../report/result.ts";
import { rounded, type Table } from "../report/table.ts";
import { type Trend, trendOf } from "./flatness.ts";

export type Trends = Record<keyof Footprint, Trend>;

export interface SoakResult {
  date: string;
  machine: Machine;
  minutes: number;
  /** How many ran, by kind. */
  jobs: Record<string, number>;
  /** These two are by service. */
  trends: Record<string, Trends>;
  samples: Record<string, Footprint[]>;
}

// With no leak, what the allocator keeps after a burst wanders by some 3 MiB.
const memory = { share: 0.05, amount: 4 };
const descriptors = { share: 0, amount: 4 };

export function trendsOf(samples: Footprint[]): Trends {
  return {
    pssMib: trendOf(samples.map(({ pssMib }) => pssMib), memory),
    rssMib: trendOf(samples.map(({ rssMib }) => rssMib), memory),
    descriptors: trendOf(samples.map((sample) => sample.descriptors), descriptors),
  };
}

/** PSS has no say: it also rises when another process that shared a library ends, and RSS bounds it. */
export const isFlat = ({ rssMib, descriptors }: Trends): boolean => rssMib.flat && descriptors.flat;

export function soakTable(trends: Record<string, Trends>): Table {
  const change = ({ early, late }: Trend) => `${rounded(early)} → ${rounded(late)}`;
  const lines = Object.entries(trends).map(([service, own]) => [
    service,
    ...[own.pssMib, own.rssMib, own.descriptors].map(change),
    isFlat(own) ? "flat" : "grows",
  ]);
  return [["Service", "PSS, MiB", "RSS, MiB", "Descriptors", ""], ...lines];
}
