import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";

export const anvilProgram = join(
  import.meta.dirname,
  "node_modules/@foundry-rs/anvil-linux-amd64/bin/anvil",
);

/** Runs `work` on a new chain at a free loopback port, then writes its state to `stateFile`. */
export async function recordChain<Result>(
  chainId: number,
  stateFile: string,
  work: (rpcUrl: string) => Promise<Result>,
): Promise<Result> {
  const flags = ["--port=0", `--chain-id=${chainId}`, `--dump-state=${stateFile}`];
  const anvil = spawn(anvilProgram, [...flags, "--host=127.0.0.1", "--prune-history"], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(anvil, "exit");
  let result: Result;
  try {
    result = await work(await announcedUrl(anvil.stdout));
  } finally {
    anvil.kill("SIGTERM");
  }
  const [code, signal] = (await exited) as [number | null, string | null];
  if (code !== 0) throw new Error(`anvil ended with ${signal ?? `exit code ${code}`}.`);
  return result;
}

// Goes on reading afterwards, so that anvil never blocks on a full pipe.
function announcedUrl(output: NodeJS.ReadableStream): Promise<string> {
  return new Promise((resolve, reject) => {
    createInterface(output)
      .on("line", (line) => {
        const address = /^Listening on (\S+)/.exec(line)?.[1];
        if (address) resolve(`http://${address}`);
      })
      .on("close", () => reject(new Error("anvil ended before it listened.")));
  });
}
