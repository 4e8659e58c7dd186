import { writeFileSync } from "node:fs";
import { availableParallelism, cpus, release, totalmem } from "node:os";

import type { Options } from "./options.ts";
import { type Machine, type Result, resultOf, type RowResult } from "./report/result.ts";
import { asText, details, figuresTable, rounded } from "./report/table.ts";
import type { Row, Side, Turn } from "./row.ts";

const warmUpSeconds = 2;
const quickSeconds = 0.2;

function thisMachine(): Machine {
  return {
    processor: cpus()[0]?.model.trim() ?? "unknown",
    cores: availableParallelism(),
    memoryGib: Math.round(totalmem() / 2 ** 30),
    kernel: /^\d+\.\d+/.exec(release())?.[0] ?? release(),
  };
}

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

/** Runs the rows and prints their table. Gives false if one failed; a missed target is no failure. */
export async function compare(rows: Row[], options: Options): Promise<boolean> {
  const { turns, quick } = options;
  const result: Result = { date: new Date().toISOString(), machine: thisMachine(), turns, quick, rows: [] };
  for (const row of rows) {
    try {
      result.rows.push(await runRow(row, options));
    } catch (error) {
      console.error(`==> The row ${row.name} failed.`, error);
    }
    if (options.json) writeFileSync(options.json, `${JSON.stringify(result, null, 2)}\n`);
  }
  process.stdout.write(asText(figuresTable(result.rows)) + (options.detail ? details(result.rows) : ""));
  return result.rows.length === rows.length;
}
