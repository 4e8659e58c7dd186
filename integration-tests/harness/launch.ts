import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

import type { About } from "./supervisor.ts";
import { patienceMs, waitFor } from "./wait.ts";

/**
 * Runs any command that ends in `tollbox up`, such as a unit's or `scripts/run`, calls `use` once it
 * serves from `dataFolder`, and stops it. It fails unless that stop is clean.
 */
export async function whileServing(
  [program = "", ...args]: string[],
  dataFolder: string,
  use: (about: About, output: () => string) => Promise<void>,
  { buildMs = 0 } = {},
): Promise<void> {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
  const closed = once(child, "close");
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text: string) => (output += text));
  }
  const aboutFile = join(dataFolder, "local.json");
  const deadline = Date.now() + buildMs + patienceMs;
  const settled = () => output.includes("is serving") || child.exitCode !== null;
  try {
    while (!settled() && Date.now() < deadline) await waitFor("a start", settled).catch(() => false);
    if (!existsSync(aboutFile)) throw new Error(`${program} did not come to serve:\n${output}`);
    await use(JSON.parse(readFileSync(aboutFile, "utf8")) as About, () => output);
  } finally {
    child.kill("SIGTERM");
    await closed;
  }
  if (child.exitCode !== 0) throw new Error(`${program} ended with ${child.exitCode}:\n${output}`);
}
