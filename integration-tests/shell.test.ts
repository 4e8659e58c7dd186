// POST /exec from end to end. The executor's own tests go deeper into isolation and limits.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { expectCharges, expectResult, Sleeper, useStack } from "./harness/index.ts";

const launcher = process.env.TOLLBOX_TEST_LAUNCHER;
const config = { local: { first_call: false }, ...(launcher && { executor: { launcher } }) };
const stack = await useStack({ plain: true, config });

/** Code that started is charged and has a receipt, whatever became of it. */
async function paidExec(request, fields) {
  const wallet = await stack.wallet(1);
  const reply = await stack.http.with(await wallet.sign()).exec(request);
  expectResult(reply, { charged: true, ...fields });
  await expectCharges(wallet, 1);
  const receipt = await stack.verify(request, reply);
  assert.equal(receipt.launcher, launcher ?? "namespaces");
  return reply.json;
}

test("a broken character becomes one replacement character", async () => {
  await paidExec({ command: String.raw`printf 'hi\xe2'` }, { stdout: "hi\ufffd", success: true });
});

test("long output is cut between characters, and the job goes on", async () => {
  const command = `python3 -c "print('€'*500000)"; echo done >&2`;
  const fields = { truncated: true, success: true, limitExceeded: null, stderr: "done\n" };
  const { stdout } = await paidExec({ command }, fields);
  assert.ok(stdout === "€".repeat(Math.floor(2 ** 20 / 3)), `got ${stdout.length} characters`);
});

test("a background child does not hold up the reply, and is gone", async () => {
  const child = new Sleeper();
  const fields = { stdout: "hi\n", success: true, limitExceeded: null };
  await paidExec({ command: `${child.command} & echo hi` }, fields);
  assert.deepEqual(child.pids(), []);
});

test("no process survives a timeout, not even in a session of its own", async () => {
  const child = new Sleeper();
  const request = { command: `setsid ${child.command} & ${child.command}`, timeout_ms: 1000 };
  await paidExec(request, { limitExceeded: "wall_time", exitCode: 124, stderr: "" });
  assert.deepEqual(child.pids(), []);
});

test("output from before a timeout is kept", async () => {
  // Long enough for Python to start on a busy machine.
  const command = `python3 -c "print(1); import time; time.sleep(50)"`;
  const fields = { stdout: "1\n", limitExceeded: "wall_time", success: false };
  await paidExec({ command, timeout_ms: 4000 }, fields);
});

test("endless output stops the job, and the executor does not hoard it", async () => {
  const peakMiB = () => {
    const status = readFileSync(`/proc/${stack.about.pids.executor}/status`, "utf8");
    return Number(/VmHWM:\s+(\d+)/.exec(status)[1]) / 1024;
  };
  const sanitized = readFileSync(`/proc/${stack.about.pids.executor}/exe`).includes("__asan_init");
  const before = peakMiB();

  const fields = { limitExceeded: "output", truncated: true, success: false };
  const { stdout } = await paidExec({ command: "yes" }, fields);

  assert.equal(stdout.length, 2 ** 20);
  // AddressSanitizer keeps what is freed.
  assert.ok(sanitized || peakMiB() - before < 12, `it grew by ${peakMiB() - before} MiB`);
});

test("running out of memory is the job's outcome, not a server error", async () => {
  const fields = { limitExceeded: "memory", success: false };
  await paidExec({ command: `python3 -c "b'x'*(900<<20)"` }, fields);
});

test("Python's multiprocessing works", async () => {
  const command = `python3 -c "import multiprocessing as m; print(m.Pool(2).map(abs,[-1]))"`;
  await paidExec({ command }, { stdout: "[1]\n", success: true });
});

test("an unknown command gives 127 and the shell's message", async () => {
  const fields = { exitCode: 127, success: false, stderr: /nosuchcommand: command not found/ };
  await paidExec({ command: "nosuchcommand" }, fields);
});

test("Node can read a folder and make WebAssembly memory", async () => {
  const script = `console.log(await fs.promises.readdir("."),
    new WebAssembly.Memory({initial: 1}).buffer.byteLength)`;
  const command = `node --input-type=module -e 'import fs from "fs"; ${script}'`;
  await paidExec({ command }, { stdout: "[] 65536\n", success: true });
});

test("cwd, env, stdin, files and artifacts reach the job", async () => {
  const request = {
    command: `echo "$PWD $TEXT $COUNT $FLAG"; cat - note.txt > both.txt`,
    cwd: "/workspace/in",
    env: { TEXT: "é $HOME", COUNT: 7, FLAG: true },
    stdin: "first\r\n",
    files: [{ path: "in/note.txt", content: "second" }],
    artifactPaths: [{ path: "in/both.txt" }],
  };
  const { artifacts } = await paidExec(request, { stdout: "/workspace/in é $HOME 7 true\n" });
  assert.equal(atob(artifacts[0].contentBase64), "first\r\nsecond");
});

test("the shell is found whatever PATH the request sets", async () => {
  const request = { command: "echo $0 $PATH", env: { PATH: "/workspace/bin" } };
  await paidExec(request, { stdout: "bash /workspace/bin\n", success: true });
});
