import { spawn } from "node:child_process";
import { once } from "node:events";
import { dirname, join } from "node:path";

import { type Finished, programFolder } from "./programs.ts";
import { patienceMs } from "./wait.ts";

export const checkout = join(import.meta.dirname, "../..");

export interface ShellOptions {
  variables?: Record<string, string>;
  /** A command that ends by executing the arguments after it. */
  wrapper?: string[];
  timeoutMs?: number;
}

/** Runs lines of bash in a folder, as a user would who has `tollbox` on their PATH. */
export async function shell(folder: string, script: string, options: ShellOptions = {}): Promise<Finished> {
  const { variables = {}, wrapper = [], timeoutMs = patienceMs } = options;
  const PATH = [programFolder, dirname(process.execPath), process.env.PATH].join(":");
  const [program = "", ...args] = [...wrapper, "bash", "-e", "-o", "pipefail", "-c", script];
  const child = spawn(program, args, {
    cwd: folder,
    env: { ...process.env, PATH, ...variables },
    stdio: ["ignore", "pipe", "pipe"],
    timeout: timeoutMs,
  });
  const printed = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text: string) => (printed[name] += text));
  }
  await once(child, "close");
  if (child.exitCode === null) throw new Error(`${script} gave no exit code. ${printed.stderr}`);
  return { exitCode: child.exitCode, ...printed };
}
