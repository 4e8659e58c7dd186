import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
import { join } from "node:path";

import type { Defer } from "../cleanup.ts";

export interface Server {
  url: string;
  pid: number;
}

/** Starts one of this folder's servers, which prints its port. */
export async function startServer(defer: Defer, file: string, variables: Record<string, string>): Promise<Server> {
  // As plain JavaScript, or Node's type stripper would count toward the server's memory.
  const code = stripTypeScriptTypes(readFileSync(join(import.meta.dirname, file), "utf8"));
  const child = spawn(process.execPath, ["--input-type=module", "--eval", code], {
    cwd: import.meta.dirname,
    env: { NODE_ENV: "production", ...variables },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const stop = () => child.kill("SIGKILL");
  process.once("exit", stop);
  const closed = once(child, "close");
  defer(() => {
    process.off("exit", stop);
    stop();
    return closed;
  });
  const [port] = (await Promise.race([once(child.stdout, "data"), closed])) as unknown[];
  if (!Buffer.isBuffer(port) || !child.pid) throw new Error(`${file} ended before it listened.`);
  return { url: `http://127.0.0.1:${parseInt(port.toString())}`, pid: child.pid };
}
