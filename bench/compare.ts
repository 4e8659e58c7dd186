import { thisMachine } from "./meters/machine.ts";
import type { Options } from "./options.ts";
import { type Result, resultOf, type RowResult } from "./report/result.ts";
import { rounded } from "./report/table.ts";
import type { Row, Side, Turn } from "./row.ts";

const warmUpSeconds = 2;
const quickSeconds = 0.2;

async function runRow(row: Row, options: Options): Promise<RowResult> {
  const { quick } = options;
  const seconds = options.seconds ?? (quick ? quickSeconds : row.seconds);
  const contest = row.open({ seconds, warmUpSeconds: quick ? 0 : warmUpSeconds, quick });
  const turns: Record<Side, Turn[]> = { tollbox: [], baseline: [] };
  try {
    for (let turn = 0; turn < options.turns; turn++) {
      // Neither side always follows the other.
      for (const side of turn % 2 === 0 ? options.sides : options.sides.toReversed()) {
        const measured = await contest[side]();
        turns[side].push(measured);
        const values = Object.entries(measured.values).map(([key, value]) => `${key} ${rounded(value)}`);
        console.error(`==> ${Math.round(process.uptime())} s: ${row.name}, ${side}: ${values.join(", ")}`);
      }
    }
  } finally {
    await contest.close?.();
  }
  return resultOf({ ...row, seconds }, turns);
}

/** Calls `save` as the result grows. A row that fails is reported and left out, and the rest go on. */
export async function compare(rows: Row[], options: Options, save: (result: Result) => void): Promise<Result> {
  const result: Result = { date: new Date().toISOString(), machine: thisMachine(), quick: options.quick, rows: [] };
  save(result);
  for (const row of rows) {
    try {
      result.rows.push(await runRow(row, options));
    } catch (error) {
      console.error(`==> The row ${row.name} failed.`, error);
    }
    save(result);
  }
  return result;
}
