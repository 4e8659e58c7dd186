import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { checkout } from "../integration-tests/harness/shell.ts";
import { compare } from "./compare.ts";
import { type Options, parseOptions, usage } from "./options.ts";
import { publish } from "./report/publish.ts";
import { missingFrom } from "./report/result.ts";
import { asText, details, figuresTable } from "./report/table.ts";
import { rows } from "./rows/index.ts";
import { isFlat, soakTable } from "./soak/result.ts";
import { soak } from "./soak/soak.ts";

const names = rows.map(({ name }) => name);

/** Makes a fault in what the user typed a message, with no stack trace. */
function orRefuse<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    console.error(`error: ${(error as Error).message}`);
    process.exit(2);
  }
}

function save({ json }: Options, result: object): void {
  if (json) orRefuse(() => writeFileSync(json, `${JSON.stringify(result, null, 2)}\n`));
}

/** A missed target is no failure, but a row that could not be measured is. */
async function runRows(options: Options): Promise<boolean> {
  const result = await compare(options, (soFar) => save(options, soFar));
  process.stdout.write(asText(figuresTable(result.rows)) + (options.detail ? details(result.rows) : ""));
  const failed = missingFrom(result.rows, options.rows);
  if (failed.length > 0) console.error(`==> Not measured: ${failed.join(",")}`);
  return failed.length === 0;
}

async function runSoak(minutes: number, options: Options): Promise<boolean> {
  const result = await soak(minutes);
  const jobs = Object.entries(result.jobs).map(([kind, count]) => `${kind} ${count}`);
  console.log(`${asText(soakTable(result.trends))}\nJobs: ${jobs.join(", ")}. The audit is clean.`);
  save(options, result);
  return Object.values(result.trends).every(isFlat);
}

// An exit stops the stacks and servers that are running, which a signal by itself would not.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

const options = orRefuse(() => parseOptions(process.argv.slice(2), names));
if (options.help) {
  process.stdout.write(usage(names));
} else if (options.publish.length > 0) {
  const missing = orRefuse(() => publish(options.publish, names, join(checkout, "docs")));
  if (missing.length > 0) console.error(`==> The page lacks some rows. Run --only ${missing.join(",")}, and name that file too.`);
} else {
  const passed = await (options.soakMinutes ? runSoak(options.soakMinutes, options) : runRows(options));
  process.exitCode = passed ? 0 : 1;
}
