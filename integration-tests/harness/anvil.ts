import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";

import { createTestClient, http, publicActions } from "viem";

import { freePort } from "./ports.ts";
import { programFolder } from "./programs.ts";
import { waitFor } from "./wait.ts";

/** Starts a chain that is no stack's own. */
export async function startAnvil(...flags: string[]) {
  const port = await freePort();
  const program = join(programFolder, "../libexec/anvil");
  const anvil = spawn(program, ["--host=127.0.0.1", `--port=${port}`, "--quiet", ...flags], {
    stdio: ["ignore", "ignore", "inherit"],
  });
  const exited = once(anvil, "exit");
  process.once("exit", () => anvil.kill("SIGKILL"));
  const url = `http://127.0.0.1:${port}`;
  const transport = http(url, { retryCount: 0 });
  const client = createTestClient({ mode: "anvil", transport, cacheTime: 0 }).extend(publicActions);
  await waitFor("anvil", () => client.getChainId().catch(() => 0));
  const stop = async () => {
    anvil.kill("SIGKILL");
    await exited;
  };
  return { url, client, stop };
}
