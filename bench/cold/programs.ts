// The baselines that start a program for each job. All use the sandbox's own image.

import { realpathSync } from "node:fs";
import { join } from "node:path";

import { programFolder } from "../../integration-tests/harness/programs.ts";
import { meanCode, shellCommand } from "../jobs.ts";
import type { Program } from "./cold-start.ts";

export const built = (path: string) => realpathSync(join(programFolder, "..", path));
export const image = () => built("share/images/default/root");
export const scratchFolders = ["/workspace", "/tmp", "/dev/shm"];
export const scratchBytes = 256 << 20;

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
