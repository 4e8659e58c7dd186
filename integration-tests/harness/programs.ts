import { type ChildProcess, execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";

import { patienceMs } from "./wait.ts";

const checkout = join(import.meta.dirname, "../..");

// No test may reach gVisor's public host. One that installs it names a mirror of its own.
process.env.TOLLBOX_GVISOR_MIRROR = "file:///nonexistent";

/** The programs under test. A relative TOLLBOX_BIN counts from the top of the checkout. */
export const programFolder = resolve(checkout, process.env.TOLLBOX_BIN ?? "build/release/bin");
export const tollbox = join(programFolder, "tollbox");

export interface Finished {
  exitCode: number;
  stdout: string;
  stderr: string;
}

/** Runs a program to its end. It rejects only if there is no exit code. */
export function run(program: string, args: string[], timeout = patienceMs, input?: string | Buffer): Promise<Finished> {
  return new Promise((resolve, reject) => {
    const options = { timeout, maxBuffer: 64 << 20 };
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      const exitCode = error ? error.code : 0;
      if (typeof exitCode === "number") resolve({ exitCode, stdout, stderr });
      else reject(new Error(`${program} gave no exit code. ${stderr}`, { cause: error }));
    });
    // One that ends without reading it says why in its exit code.
    if (input !== undefined) child.stdin?.on("error", () => undefined).end(input);
  });
}

/** Runs a program that must succeed, and returns what it printed. */
export async function output(program: string, args: string[]): Promise<string> {
  const { exitCode, stdout, stderr } = await run(program, args);
  if (exitCode !== 0) throw new Error(`${program} ended with ${exitCode}: ${stderr}`);
  return stdout;
}

/** Runs statements or backslash commands in turn, and returns their bare rows. An error rejects. */
export async function psql(url: string, ...statements: string[]): Promise<string> {
  const commands = statements.flatMap((each) => ["-c", each]);
  return (await output("psql", ["-XAtq", "-v", "ON_ERROR_STOP=1", ...commands, url])).trim();
}

/**
 * Signals a child and waits for `ended`, which is sure to come: one that dawdles is hurried by a
 * second signal, and then killed.
 */
export function stopChild<T>(child: ChildProcess | undefined, ended: Promise<T>, signal: NodeJS.Signals = "SIGTERM"): Promise<T> {
  child?.kill(signal);
  const timers = [
    setTimeout(() => child?.kill(signal), patienceMs / 4),
    setTimeout(() => child?.kill("SIGKILL"), patienceMs),
  ];
  return ended.finally(() => timers.forEach(clearTimeout));
}

/** A process's arguments, each ended by NUL. Empty once it is gone. */
export function commandLine(pid: string): string {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, "utf8");
  } catch {
    return "";
  }
}
