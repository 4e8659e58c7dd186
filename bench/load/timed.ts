import type { Meter } from "../meters/meter.ts";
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
