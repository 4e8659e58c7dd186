import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";

import { thisMachine } from "./meters/machine.ts";
import type { Options } from "./options.ts";
import type { Result, RowResult } from "./report/result.ts";

/** What a row may take beyond its turns. Filling the long log needs the most. */
const patienceSeconds = 420;
const execArgv = ["--disable-warning=ExperimentalWarning"];

/** In a process of its own, so that neither its heap, nor a crash or a hang, touches another row. */
async function runRow(name: string, options: Options): Promise<RowResult | undefined> {
  const timeout = Math.ceil(1000 * (patienceSeconds + 4 * options.turns * (options.seconds ?? 10)));
  const child = fork(join(import.meta.dirname, "turns.ts"), [name, JSON.stringify(options)], { timeout, execArgv });
  const stop = () => child.kill();
  process.once("exit", stop);
  let result: RowResult | undefined;
  child.once("message", (message) => (result = message as RowResult));
  await once(child, "close");
  process.off("exit", stop);
  if (!result) console.error(`==> The row ${name} ${child.killed ? "took too long" : "failed"}.`);
  return result;
}

/** Calls `save` as the result grows. A row that fails is reported and left out, and the rest go on. */
export async function compare(options: Options, save: (result: Result) => void): Promise<Result> {
  const result: Result = { date: new Date().toISOString(), machine: thisMachine(), quick: options.quick, rows: [] };
  save(result);
  for (const name of options.rows) {
    console.error(`==> ${Math.round(process.uptime())} s: ${name}`);
    const row = await runRow(name, options);
    if (row) result.rows.push(row);
    save(result);
  }
  return result;
}
