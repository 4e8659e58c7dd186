import { setTimeout as sleep } from "node:timers/promises";

import type { Meter } from "../meters/meter.ts";
import { median } from "../report/statistics.ts";
import type { Pace, Turn } from "../row.ts";
import { type Call, drive, type Exchange, type Load, timings } from "./load.ts";

export interface Timed<C extends Call> extends Turn {
  /** Those of the warm-up too, for the checks that follow. */
  exchanges: Exchange<C>[];
}

/** Warms a server up, and then times it. */
export async function timeLoad<C extends Call>(load: Load<C>, meter: Meter, pace: Pace): Promise<Timed<C>> {
  const warmUp = pace.warmUpSeconds > 0 ? (await drive(load, pace.warmUpSeconds)).exchanges : [];
  const stop = await meter.start();
  const { exchanges, seconds } = await drive(load, pace.seconds);
  const profile = await stop(exchanges.length);
  const values = timings(exchanges.map(({ ms }) => ms), seconds);
  return { values, profile, exchanges: warmUp.concat(exchanges) };
}

/** Does some work, and gives the milliseconds of the part that counts. */
export type Trial = () => Promise<number>;

async function repeat(trial: Trial, seconds: number, intervalMs: number): Promise<number[]> {
  const ms: number[] = [];
  const end = performance.now() + 1000 * seconds;
  for (;;) {
    const due = performance.now() + intervalMs;
    ms.push(await trial());
    await sleep(Math.max(0, due - performance.now()));
    if (performance.now() >= end) return ms;
  }
}

/** For work that is more than one request. Trials follow one another, and there is at least one. */
export async function timeTrials(trial: Trial, pace: Pace, options: { perSecond?: number; meter?: Meter } = {}): Promise<Turn> {
  const intervalMs = 1000 / (options.perSecond ?? Infinity);
  // Trials are few and long, so no compiler settles in them, and half the warm-up does as well.
  if (pace.warmUpSeconds > 0) await repeat(trial, pace.warmUpSeconds / 2, intervalMs);
  const stop = await options.meter?.start();
  const ms = await repeat(trial, pace.seconds, intervalMs);
  return { values: { calls: ms.length, p50: median(ms) }, profile: await stop?.(ms.length) };
}

/** What some work gives, and how many milliseconds it took. */
export async function stopwatch<T>(work: () => Promise<T>): Promise<[T, number]> {
  const start = performance.now();
  return [await work(), performance.now() - start];
}
