// The baselines that start a program for each job. All use the sandbox's own image.

import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { programFolder } from "../../integration-tests/harness/programs.ts";
import { meanCode, shellCommand, sumScript } from "../jobs.ts";
import { environment, type Program } from "./cold-start.ts";

const built = (path: string) => realpathSync(join(programFolder, "..", path));
const image = () => built("share/images/default/root");
const scratchFolders = ["/workspace", "/tmp", "/dev/shm"];
const scratchBytes = 256 << 20;

export function barePython(): Program {
  const script = [
    "import math, json, re, statistics, itertools, functools",
    "import collections, decimal, datetime, random, hashlib, base64",
    "input_data = [1, 3]",
    meanCode,
    "print(json.dumps(result))",
  ];
  return { argv: [join(image(), "usr/bin/python3"), "-I", "-c", script.join("\n")], output: "2\n" };
}

export function bubblewrap(): Program {
  const argv = [
    built("libexec/bwrap"),
    ...["user", "pid", "net", "ipc", "uts", "cgroup"].map((namespace) => `--unshare-${namespace}`),
    ...["--uid", "1000", "--gid", "1000", "--hostname", "sandbox", "--cap-drop", "ALL"],
    ...["--die-with-parent", "--new-session", "--seccomp", "3"],
    ...["--ro-bind", image(), "/", "--dev", "/dev", "--proc", "/proc"],
    ...scratchFolders.flatMap((folder) => ["--size", String(scratchBytes), "--tmpfs", folder]),
    ...["--chdir", "/workspace", "/bin/bash", "-c", shellCommand],
  ];
  return { argv, output: "hi\n", confined: true };
}

/** `runsc run`, on a bundle that lasts as long as `use`. */
export async function withRunsc<T>(use: (program: Program) => Promise<T>): Promise<T> {
  const { code, output } = sumScript(1000);
  const options = [`size=${scratchBytes}`, "mode=755", "uid=1000", "gid=1000"];
  const config = {
    ociVersion: "1.0.0",
    hostname: "sandbox",
    root: { path: image(), readonly: true },
    process: {
      user: { uid: 1000, gid: 1000 },
      args: ["/usr/bin/python3", "-c", code],
      env: environment,
      cwd: "/workspace",
      noNewPrivileges: true,
    },
    mounts: [
      { destination: "/proc", type: "proc", source: "proc" },
      ...scratchFolders.map((destination) => ({ destination, type: "tmpfs", source: "tmpfs", options })),
    ],
  };
  const bundle = mkdtempSync(join(tmpdir(), "tollbox-bench-"));
  const argv = [
    built("libexec/runsc"),
    ...(process.getuid?.() === 0 ? [] : ["--rootless"]),
    ...[`--root=${bundle}/state`, "--platform=systrap", "--network=none", "--ignore-cgroups", "--overlay2=none"],
    ...["run", `--bundle=${bundle}`, "{id}"],
  ];
  try {
    writeFileSync(join(bundle, "config.json"), JSON.stringify(config));
    return await use({ argv, output });
  } finally {
    rmSync(bundle, { recursive: true });
  }
}
