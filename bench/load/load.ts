import { setTimeout as sleep } from "node:timers/promises";

import { atOnce } from "../../integration-tests/harness/wait.ts";
import { percentile } from "../report/statistics.ts";
import { Connection } from "./connection.ts";

export interface Call {
  /** The request as it is sent. */
  text: string;
}

export interface Exchange<C extends Call> {
  call: C;
  response: Buffer;
  ms: number;
}

export interface Load<C extends Call> {
  url: string;
  connections: number;
  /** Calls a second on each connection. Without it, a call follows the last reply at once. */
  perSecond?: number;
  /** The load ends early if this runs out. */
  next: (connection: number) => C | undefined;
}

export interface Run<C extends Call> {
  exchanges: Exchange<C>[];
  /** From the first request to the last reply. */
  seconds: number;
}

/** Sends for that long, at least once on each connection, and waits for the last replies. */
export async function drive<C extends Call>(load: Load<C>, seconds: number): Promise<Run<C>> {
  const connections = await atOnce(load.connections, () => Connection.open(load.url));
  const exchanges: Exchange<C>[] = [];
  const intervalMs = load.perSecond ? 1000 / load.perSecond : 0;
  const start = performance.now();
  let end = start + 1000 * seconds;

  async function keepCalling(connection: Connection, index: number): Promise<void> {
    let due = start;
    do {
      const call = load.next(index);
      if (!call) return void (end = 0);
      const sent = performance.now();
      const response = await connection.send(call.text);
      exchanges.push({ call, response, ms: performance.now() - sent });
      due += intervalMs;
      const earlyMs = due - performance.now();
      if (earlyMs > 0) await sleep(earlyMs);
    } while (Math.max(due, performance.now()) < end);
  }

  try {
    await Promise.all(connections.map(keepCalling));
  } finally {
    for (const connection of connections) connection.close();
  }
  return { exchanges, seconds: (performance.now() - start) / 1000 };
}

/** The figures of calls that took these times, within that many seconds. */
export function timings(ms: number[], seconds: number): Record<string, number> {
  return { calls: ms.length, rate: ms.length / seconds, p50: percentile(ms, 50), p99: percentile(ms, 99) };
}
