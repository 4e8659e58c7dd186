import { setTimeout as sleep } from "node:timers/promises";

import { sql } from "../../integration-tests/harness/books.ts";
import { fillLog, LedgerClient } from "../../integration-tests/harness/fill-log.ts";
import { output } from "../../integration-tests/harness/programs.ts";
import { type Proof, verifyProof } from "../../integration-tests/harness/receipts.ts";
import type { Stack } from "../../integration-tests/harness/stack.ts";
import { jsonOf } from "../checks.ts";
import { httpRequest } from "../load/connection.ts";
import { drive } from "../load/load.ts";
import { mibOf } from "../meters/processes.ts";
import { median } from "../report/statistics.ts";
import { atMost, type Prepare, type Row } from "../row.ts";
import { internalKey, startStack } from "../tollbox.ts";

/** The most appends, and proofs, of a turn. More would make the short log a longer one. */
const mostCalls = 300;
/** By when a service has given back the memory of a burst, which the fill is. */
const restSeconds = 6;

/** The median time of a lone append, to its commit. */
async function timeAppends(stack: Stack, seconds: number): Promise<number> {
  const ledger = new LedgerClient(stack);
  const ms: number[] = [];
  try {
    for (const end = performance.now() + 1000 * seconds; ms.length < mostCalls && performance.now() < end; ) {
      const start = performance.now();
      await ledger.append(1);
      ms.push(performance.now() - start);
    }
  } finally {
    ledger.close();
  }
  return median(ms);
}

/** The median time to fetch the proof of an entry from anywhere in the log. */
async function timeProofs(stack: Stack, size: number, seconds: number): Promise<number> {
  const indexes = Array.from({ length: mostCalls }, () => Math.floor(Math.random() * size));
  const hashes = await sql(
    stack,
    `SELECT '0x' || encode(leaf_hash, 'hex') FROM ledger.entries WHERE index IN (${indexes.join()}) ORDER BY random()`,
  );
  const key = internalKey(stack);
  const calls = hashes.split("\n").map((hash) => ({ hash, text: httpRequest(`/proofs/${hash}`, key) }));
  const { exchanges } = await drive({ url: stack.about.gatewayUrl, connections: 1, next: () => calls.pop() }, seconds);
  for (const { call, response } of exchanges) {
    verifyProof(call.hash, jsonOf(response) as unknown as Proof, stack.about.logKey);
  }
  return median(exchanges.map(({ ms }) => ms));
}

const logOf = (fullSize: number, quickSize: number): Prepare => async ({ quick, defer }) => {
  const size = quick ? quickSize : fullSize;
  const stack = await startStack(defer);
  await fillLog(stack, size);
  // Or PostgreSQL would do this by itself during a turn.
  await output("psql", ["-Xqc", "VACUUM ANALYZE", stack.about.databaseUrl]);
  const rested = sleep(quick ? 0 : 1000 * restSeconds);
  return async ({ seconds }) => {
    await rested;
    const append = await timeAppends(stack, seconds);
    const proof = await timeProofs(stack, size, seconds);
    return { values: { append, proof, memory: mibOf(stack.about.pids.ledger, "Anonymous") } };
  };
};

export const log: Row = {
  name: "log",
  work: "A log of 1,000,000 entries",
  baseline: "The same at 10,000",
  figures: [
    { key: "append", label: "append p50", unit: "ms", target: atMost(1.2) },
    { key: "proof", label: "proof p50", unit: "ms", target: atMost(1.2) },
    { key: "memory", label: "ledger's own memory", unit: "MiB", target: atMost(1.2) },
  ],
  seconds: 1,
  prepare: { tollbox: logOf(1_000_000, 1000), baseline: logOf(10_000, 100) },
};
