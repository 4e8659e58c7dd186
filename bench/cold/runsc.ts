// gVisor by itself, on the sandbox's image, with no cgroup and no namespaces around it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { run } from "../../integration-tests/harness/programs.ts";
import { waitFor } from "../../integration-tests/harness/wait.ts";
import { type Defer, temporaryFolder } from "../cleanup.ts";
import { environment, launch } from "./cold-start.ts";
import { built, image, scratchBytes, scratchFolders } from "./programs.ts";

/** How it differs from the gVisor that the executor starts. */
export interface Variant {
  platform?: string;
  flags?: string[];
  /** /workspace is a folder of the host's, and not in gVisor's memory. */
  hostFolder?: boolean;
}

/** A bundle that runs one command. Its methods give command lines. */
export class Runsc {
  readonly #bundle: string;
  readonly #runsc: string[];

  constructor(defer: Defer, args: string[], { platform = "systrap", flags = [], hostFolder }: Variant = {}) {
    this.#bundle = temporaryFolder(defer);
    this.#runsc = [
      built("libexec/runsc"),
      ...(process.getuid?.() === 0 ? [] : ["--rootless"]),
      ...[`--root=${this.#bundle}/state`, `--platform=${platform}`, "--network=none", "--ignore-cgroups", "--overlay2=none"],
      ...flags,
    ];
    // Only root, which stands for whoever starts runsc, can own a file on the host.
    const id = hostFolder ? 0 : 1000;
    const options = [`size=${scratchBytes}`, "mode=755", `uid=${id}`, `gid=${id}`];
    const mountOf = (destination: string) =>
      hostFolder && destination === "/workspace"
        ? { destination, type: "bind", source: temporaryFolder(defer) }
        : { destination, type: "tmpfs", source: "tmpfs", options };
    const config = {
      ociVersion: "1.0.0",
      hostname: "sandbox",
      root: { path: image(), readonly: true },
      process: { user: { uid: id, gid: id }, args, env: [...environment, "HOME=/tmp"], cwd: "/workspace", noNewPrivileges: true },
      mounts: [{ destination: "/proc", type: "proc", source: "proc" }, ...scratchFolders.map(mountOf)],
    };
    writeFileSync(join(this.#bundle, "config.json"), JSON.stringify(config));
  }

  run(name: string): string[] {
    return [...this.#runsc, "run", `--bundle=${this.#bundle}`, name];
  }

  exec(name: string, args: string[]): string[] {
    return [...this.#runsc, "exec", name, ...args];
  }
}

/** Starts a sandbox that waits on its input, and so ends with us. Gives the command line that runs something in it. */
export async function startIdleRunsc(defer: Defer): Promise<(args: string[]) => string[]> {
  const runsc = new Runsc(defer, ["/bin/sh", "-c", "echo ready; exec cat"]);
  // Its control socket may be named after it alone.
  const name = crypto.randomUUID();
  const child = launch(runsc.run(name));
  const closed = once(child, "close");
  defer(async () => {
    assert.equal(child.exitCode, null, "an idle runsc ended by itself");
    child.stdin.end();
    await closed;
  });
  assert.equal(String(await Promise.race([once(child.stdout, "data"), closed])), "ready\n");
  // runsc records that the sandbox runs only after it has started it.
  const [program = "", ...args] = runsc.exec(name, ["/bin/true"]);
  await waitFor("runsc to record its sandbox", async () => (await run(program, args)).exitCode === 0);
  return (command) => runsc.exec(name, command);
}
