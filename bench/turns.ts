// The program that runs one row. `compare.ts` forks it with the row's name and the options, and is sent the result.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { withCleanup } from "./cleanup.ts";
import { machineTime } from "./meters/processes.ts";
import type { Options } from "./options.ts";
import { resultOf, type RowResult } from "./report/result.ts";
import { rounded } from "./report/table.ts";
import type { Row, Side, TakeTurn, Turn } from "./row.ts";
import { rows } from "./rows/index.ts";

const warmUpSeconds = { first: 2, later: 0.5 };
const quickSeconds = 0.2;

/** Waits up to a second for the machine to use under a fifth of a core, so that no side pays for the other's chores. */
async function settle(): Promise<void> {
  for (let tries = 0; tries < 10; tries++) {
    const before = machineTime();
    await sleep(100);
    if (machineTime() - before < 20_000) return;
  }
}

async function takeTurns(row: Row, options: Options): Promise<RowResult> {
  const { quick } = options;
  const seconds = row.seconds && (options.seconds ?? (quick ? quickSeconds : row.seconds));
  const turns: Record<Side, Turn[]> = { tollbox: [], baseline: [] };
  await withCleanup(async (defer) => {
    const prepared: [Side, TakeTurn][] = [];
    for (const side of options.sides) prepared.push([side, await row.prepare[side]({ quick, defer })]);
    for (let round = 0; round < Math.min(options.turns, row.mostTurns ?? Infinity); round++) {
      const pace = { seconds: seconds ?? 0, warmUpSeconds: quick ? 0 : warmUpSeconds[round === 0 ? "first" : "later"] };
      // Neither side always follows the other.
      for (const [side, takeTurn] of round % 2 === 0 ? prepared : prepared.toReversed()) {
        if (!quick) await settle();
        const turn = await takeTurn(pace);
        turns[side].push(turn);
        const values = Object.entries(turn.values).map(([key, value]) => `${key} ${rounded(value)}`);
        console.error(`    ${Math.round(process.uptime())} s, ${side}: ${values.join(", ")}`);
      }
    }
  });
  return resultOf({ ...row, seconds }, turns);
}

// An exit stops the stacks and servers that are running, which a signal by itself would not.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

const [name, options = ""] = process.argv.slice(2);
const row = rows.find((row) => row.name === name) ?? assert.fail(`There is no row "${name}".`);
process.send?.(await takeTurns(row, JSON.parse(options) as Options), () => process.exit(0));
