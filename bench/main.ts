import { compare } from "./compare.ts";
import { type Options, parseOptions, usage } from "./options.ts";
import { rows } from "./rows/index.ts";

const names = rows.map(({ name }) => name);

function readOptions(): Options {
  try {
    return parseOptions(process.argv.slice(2), names);
  } catch (error) {
    console.error(`error: ${(error as Error).message}\n\n${usage(names)}`);
    process.exit(2);
  }
}

// An exit stops the stacks and servers that are running, which a signal by itself would not.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

const options = readOptions();
if (options.help) process.stdout.write(usage(names));
else if (!(await compare(rows.filter(({ name }) => options.rows.includes(name)), options))) process.exitCode = 1;
