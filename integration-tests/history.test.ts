// The operator's questions: `tollbox jobs`, `tollbox jobs show` and `tollbox revenue`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { expectFields, expectResult, settlementOf, useStack } from "./harness/index.ts";

const policy = { version: "1", default: "deny", tools: { exec: {} } };
const stack = await useStack({ policy });
const formula = '=HYPERLINK("x","y")';

const wallet = await stack.wallet();
const paying = stack.http.with(await wallet.sign());
const request = { command: "sleep 0.1; echo hello", agentId: formula, env: { TOKEN: "hidden-1" } };
const paid = await paying.exec(request);
expectResult(paid);
const { reference } = await settlementOf(stack, paid);
const failed = await stack.internal.exec({ command: "exit 3", agentId: "scout" });
const denied = await stack.internal.post("/exec/tool", {
  agentId: "scout",
  tool: { name: "hash_generate", args: { input: "a" } },
});

async function print(...args) {
  const { exitCode, stdout, stderr } = await stack.cli(...args);
  assert.equal(exitCode, 0, stderr);
  return stdout;
}
const ask = async (...args) => JSON.parse(await print(...args, "--json"));
const idsOf = async (...flags) => (await ask("jobs", ...flags)).jobs.map(({ jobId }) => jobId);

test("`tollbox jobs` finds jobs by each filter, newest first", async () => {
  const [first, second] = [paid.json.jobId, failed.json.jobId];
  const [{ keyId, grant }] = (await ask("jobs", "--agent", "scout")).jobs;
  for (const [flags, ids] of [
    [[], [second, first]],
    [["--limit", "1"], [second]],
    [["--payer", wallet.address.toLowerCase()], [first]],
    [["--key", keyId], [second]],
    [["--key", grant], [second]],
    [["--outcome", "succeeded", "--operation", "exec", "--since", "1d"], [first]],
    [["--outcome", "failed"], [second]],
    [["--operation", "hash_generate"], []],
    [["--until", "1d"], []],
  ]) {
    assert.deepEqual(await idsOf(...flags), ids, flags.join(" "));
  }
  assert.match(await print("jobs"), /^TIME +JOB.*\n.* failed .* scout\n.* succeeded +0\.01 /);
});

test("a label that starts with = stays text in the CSV, and as it was in JSON lines", async () => {
  const [heading, , record, end] = (await print("jobs", "--format", "csv")).split("\n");
  const cells = record.match(/(?<=^|,)("([^"]|"")*"|[^,]*)/g);
  const job = Object.fromEntries(heading.split(",").map((name, i) => [name, cells[i]]));
  expectFields(job, { agentId: `"'=HYPERLINK(""x"",""y"")"`, amount: "0.01", reference });
  assert.equal(end, "");

  const lines = (await print("jobs", "--format", "jsonl")).trim().split("\n");
  assert.deepEqual(lines.map((line) => JSON.parse(line).agentId), ["scout", formula]);
});

test("`tollbox jobs show` tells one story by any of a job's names", async () => {
  const { jobId, proofHash } = paid.json;
  for (const id of [jobId, paid.headers.get("x-request-id"), proofHash, reference]) {
    const { jobs } = await ask("jobs", "show", id);
    assert.equal(jobs.length, 1);
    expectFields(jobs[0], { jobId, proofHash, reference, agentId: formula, outcome: "succeeded" });
    assert.ok(100 <= jobs[0].wallMs && jobs[0].wallMs <= jobs[0].elapsedMs);
  }
  const story = await print("jobs", "show", jobId);
  const parts = [`payer ${wallet.address}`, "rule tools.exec", "sleep 0.1", "| hello", reference];
  for (const part of parts) assert.ok(story.toLowerCase().includes(part.toLowerCase()), story);
  assert.doesNotMatch(story, /hidden-1/);
  expectFields(await stack.cli("jobs", "show", "x"), { exitCode: 1, stderr: /no job goes by/ });
});

test("a denial is found by its outcome or its request id, with the rule that decided", async () => {
  const requestId = denied.headers.get("x-request-id");
  const [listed] = (await ask("jobs", "--outcome", "denied")).jobs;
  expectFields(listed, { requestId, operation: "hash_generate", exitCode: null, amount: null });
  assert.match(await print("jobs", "show", requestId), /rule default[^]*Outcome +denied/);
});

test("`tollbox revenue` sums what the token's logs show", async () => {
  await settlementOf(stack, await stack.http.with(await wallet.sign()).exec({ command: "true" }));
  const sum = (await wallet.charges()).reduce((total, { amount }) => total + Number(amount), 0);

  const { rows, total } = await ask("revenue");

  const dollars = (sum / 1e6).toFixed(2);
  expectFields(total, { payments: 2, received: dollars, refunded: "0.00", net: "0.02" });
  expectFields(rows[0], { day: /^\d{4}-\d\d-\d\d$/, rail: "x402", network: "base-sepolia" });
  assert.match(await print("revenue"), /^total +2 +0\.02 +0\.00 +0\.02 +0\.\d{9} +0\.00 +0\.02$/m);
  assert.match(await print("revenue", "--format", "csv"), /^day,rail,.*\n[-\d]+,x402,base-sepolia,false,/);
  assert.deepEqual((await ask("revenue", "--until", "1d")).rows, []);
});

test("each needs an admin key, and a bad filter names the cure", async () => {
  const file = stack.file("internal.key", stack.about.internalApiKey);
  for (const command of [["jobs"], ["jobs", "show", paid.json.jobId], ["revenue"]]) {
    const refused = await stack.cli(...command, "--admin-key-file", file);
    expectFields(refused, { exitCode: 1, stdout: "", stderr: /not an admin key/ });
  }
  expectFields(await stack.cli("jobs", "--outcome", "ok"), { exitCode: 2, stderr: /succeeded/ });
  expectFields(await stack.cli("jobs", "--since", "May"), { exitCode: 2, stderr: /--since must/ });
});
