// Follows docs/policy.md as a reader would, with the text that the page itself holds.

import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { expectProblem, output, programFolder, run, tollbox, useStack } from "./harness/index.ts";
import { blocksOf } from "./harness/manual.ts";
import { administer, inCheckout, reloading, withTimeLeft } from "./harness/policies.ts";

const [allowList, spendCap, approvalRule, checks] = blocksOf("docs/policy.md", "yaml");
const [overTheCap, explanation, complaint] = blocksOf("docs/policy.md", "text");
const [, explain] = blocksOf("docs/policy.md", "sh");

const folder = mkdtempSync(join(tmpdir(), "tollbox-docs-"));
const policyFile = join(folder, "policy.yaml");
writeFileSync(policyFile, allowList);
const stack = await useStack({ config: { iam: { policy_file: policyFile } } });
after(() => rmSync(folder, { recursive: true }));

const save = (text) => reloading(stack, () => writeFileSync(policyFile, text));
const call = (command) => stack.cli("call", "exec", JSON.stringify({ command }));
const inShell = (line) =>
  run("bash", ["-c", `cd "$0" && PATH=$1:$PATH && ${line}`, folder, programFolder]);

test("the first policy allows only what it lists", async () => {
  const python = { python_code: "result = 1" };
  const reply = await stack.internal.post("/tools/tool_compute_sandbox/run", python);
  expectProblem(reply, 403, "denied");
});

test("its limit stops the fourth one-cent call", async () => {
  await save(allowList + spendCap);
  await withTimeLeft(86_400, 50);
  for (let paid = 0; paid < 3; paid++) assert.equal((await call("date")).exitCode, 0);
  const { exitCode, stdout, stderr } = await call("date");
  assert.equal(exitCode, 1);
  assert.ok((stdout + stderr).includes(overTheCap.trim()), stdout + stderr);
  assert.equal(stack.runs, 3);
});

test("its rule holds a deletion for a person, as `policy explain` says it will", async () => {
  await save(allowList.replace("  exec: {}\n", () => approvalRule) + spendCap.replace("0.03", "5.00"));
  const explained = await inShell(explain);
  assert.ok(explained.stdout.endsWith(explanation), explained.stdout + explained.stderr);

  assert.equal((await call("rm -rf build")).exitCode, 1);
  const [{ approvalId }] = (await administer(stack, "approvals", "list")).approvals;
  await administer(stack, "approvals", "approve", approvalId);
  assert.equal((await call("rm -rf build")).exitCode, 0);
  assert.equal((await call("rm -rf build")).exitCode, 1);
  assert.equal(stack.runs, 1);
});

test("a misspelt tool is reported as the page shows", async () => {
  await reloading(stack, () => writeFileSync(policyFile, allowList.replace("exec", "exce")), "refused");
  assert.equal((await inShell("tollbox policy check policy.yaml")).stderr, `error: ${complaint}`);
});

test("every other example is valid, and draws no warning", async () => {
  const examples = readdirSync(inCheckout("examples/policies"));
  assert.ok(examples.length >= 2);
  for (const name of examples) await output(tollbox, ["policy", "check", "--strict", inCheckout(`examples/policies/${name}`)]);
  await output(tollbox, ["policy", "check", "--checks", stack.file("checks.yaml", checks)]);
});
