// A small real task, to show what gVisor costs ordinary work, and which of its platforms and mounts cost least.

import { accessSync, constants, readFileSync } from "node:fs";

import { Session } from "../../integration-tests/harness/sessions.ts";
import type { Stack } from "../../integration-tests/harness/stack.ts";
import { withCleanup } from "../cleanup.ts";
import { timeOnce } from "../cold/cold-start.ts";
import { Runsc, type Variant } from "../cold/runsc.ts";
import { sessionJob } from "../jobs.ts";
import type { Figure, Row } from "../row.ts";
import { startStack, underGvisor } from "../tollbox.ts";
import { timeByKey } from "./sandboxes.ts";

interface Task {
  script: string;
  output: string;
}

/** Writes modules with a test each, commits them, makes a virtual environment and runs the tests in it. */
function taskOf(quick: boolean): Task {
  const count = quick ? 2 : 100;
  const script = String.raw`set -eo pipefail
mkdir project; cd project
for ((n = 1; n <= ${count}; n++)); do
  printf 'def triangle():\n    return sum(range(%d + 1))\n' $n > module_$n.py
  printf 'import unittest, module_%d\nclass Test(unittest.TestCase):\n' $n > test_$n.py
  printf '    def test(self):\n        self.assertEqual(module_%d.triangle(), %d)\n' $n $((n * (n + 1) / 2)) >> test_$n.py
done
git init -q -b main; git add .; git commit -qm First; git ls-files | wc -l
python3 -m venv ${quick ? "--without-pip " : ""}../venv
../venv/bin/python -m unittest 2>&1 | grep -oE '^(Ran [0-9]+ tests|OK$)'`;
  return { script, output: `${2 * count}\nRan ${count} tests\nOK\n` };
}

async function secondsInSession(stack: Stack, launcher: string, { script, output }: Task): Promise<number> {
  const session = await Session.start(stack, stack.internal);
  const job = () => sessionJob(session.id, script, output);
  const { values } = await timeByKey(stack, job, launcher, { connections: 1 }, { seconds: 0, warmUpSeconds: 0 });
  await session.stop();
  return (values.p50 ?? NaN) / 1000;
}

function secondsInRunsc(variant: Variant, { script, output }: Task): Promise<number> {
  return withCleanup(async (defer) => {
    const runsc = new Runsc(defer, ["/bin/bash", "-c", script], variant);
    return (await timeOnce({ argv: runsc.run(crypto.randomUUID()), output })).ms / 1000;
  });
}

/** The processor comes first: a virtual machine may have a /dev/kvm with nothing behind it. */
function hasKvm(): boolean {
  if (!/^flags\s*:.* (vmx|svm)( |$)/m.test(readFileSync("/proc/cpuinfo", "utf8"))) return false;
  try {
    accessSync("/dev/kvm", constants.R_OK | constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

const variants: (Pick<Figure, "key" | "label" | "optional"> & Variant)[] = [
  { key: "systrap", label: "runsc with systrap" },
  { key: "ptrace", label: "runsc with ptrace", platform: "ptrace" },
  { key: "kvm", label: "runsc with KVM", platform: "kvm", optional: true },
  { key: "gofer", label: "runsc without directfs", flags: ["--directfs=false"] },
  { key: "host", label: "runsc on a host folder", hostFolder: true },
];

const figures = [{ key: "session", label: "a session" }, ...variants].map(
  ({ key, label, optional }: Omit<Figure, "unit">): Figure => ({ key, label, optional, unit: "s" }),
);

export const task: Row = {
  name: "task",
  work: "Committing 200 files, making a virtual environment and running 100 tests, under gVisor",
  baseline: "The same in a session under `namespaces`",
  figures,
  mostTurns: 1,
  prepare: {
    async tollbox({ quick, defer }) {
      const stack = await startStack(defer, underGvisor);
      const usable = variants.filter(({ platform }) => platform !== "kvm" || (!quick && hasKvm()));
      return async () => {
        const values: Record<string, number> = { session: await secondsInSession(stack, "gvisor", taskOf(quick)) };
        for (const variant of usable) values[variant.key] = await secondsInRunsc(variant, taskOf(quick));
        return { values };
      };
    },
    async baseline({ quick, defer }) {
      const stack = await startStack(defer);
      // This brings the image's files into the page cache, for both sides.
      if (!quick) await secondsInSession(stack, "namespaces", taskOf(quick));
      return async () => {
        const seconds = await secondsInSession(stack, "namespaces", taskOf(quick));
        return { values: Object.fromEntries(figures.map(({ key }) => [key, seconds])) };
      };
    },
  },
};
