import { median } from "../report/statistics.ts";

/** A series is flat if it grows by no more than the larger of these. */
export interface Tolerance {
  share: number;
  amount: number;
}

export interface Trend {
  early: number;
  late: number;
  flat: boolean;
}

export const leastSamples = 4;

/**
 * Leaves out the first quarter, in which pools and caches fill, and compares the second with the
 * last. Medians keep a spike from counting as growth.
 */
export function trendOf(samples: number[], { share, amount }: Tolerance): Trend {
  if (samples.length < leastSamples) throw new Error(`A trend takes ${leastSamples} samples or more.`);
  const quarter = Math.floor(samples.length / 4);
  const early = median(samples.slice(quarter, 2 * quarter));
  const late = median(samples.slice(-quarter));
  return { early, late, flat: late - early <= Math.max(share * early, amount) };
}
