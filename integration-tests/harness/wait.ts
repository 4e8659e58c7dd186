import { setTimeout as sleep } from "node:timers/promises";

/** Only a failing test waits this long. */
export const patienceMs = 60_000;

type Falsy = false | null | undefined | 0 | "";

/** For a machine that is far slower than this one. */
export interface Pace {
  timeoutMs?: number;
  longestPauseMs?: number;
}

/** Asks until the answer is truthy, and returns it. `what` completes "Gave up waiting for". */
export async function waitFor<T>(
  what: string,
  ask: () => T | Falsy | Promise<T | Falsy>,
  { timeoutMs = patienceMs, longestPauseMs = 100 }: Pace = {},
): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let pauseMs = 5; Date.now() < deadline; pauseMs = Math.min(2 * pauseMs, longestPauseMs)) {
    const answer = await ask();
    if (answer) return answer;
    await sleep(pauseMs);
  }
  throw new Error(`Gave up waiting for ${what}.`);
}

/** Starts `count` pieces of work together. */
export function atOnce<T>(count: number, work: (index: number) => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => work(index)));
}
