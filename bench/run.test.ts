// Runs the bench on the real stack. Nothing here depends on how fast anything is.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { checkReceipts } from "./checks.ts";
import { callOf, gvisorJob, hashJob, pythonJob, shellJob } from "./jobs.ts";
import { drive } from "./load/load.ts";
import type { Result } from "./report/result.ts";
import type { Row } from "./row.ts";
import { rows } from "./rows/index.ts";
import { soak } from "./soak/soak.ts";
import { withStack } from "./tollbox.ts";

const bench = (...args: string[]) => promisify(execFile)(process.execPath, [join(import.meta.dirname, "main.ts"), ...args]);

async function smoke(folder: string, { name, figures }: Row): Promise<void> {
  const file = join(folder, `${name}.json`);
  const { stdout } = await bench("--only", name, "--quick", "--detail", "--json", file);

  assert.equal(stdout.match(/x +(met|missed)$/gm)?.length, figures.length, stdout);
  const [row] = (JSON.parse(readFileSync(file, "utf8")) as Result).rows;
  assert.equal(row?.name, name);
  if (name === "allowance") assert.match(stdout, /each step.*\nRow .*\bhold\b.*\nallowance +\d/);
}

test("every row gives a verdict on each of its figures", { concurrency: 2 }, async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "tollbox-bench-"));
  t.after(() => rmSync(folder, { recursive: true }));
  await Promise.all(rows.map((row) => t.test(row.name, () => smoke(folder, row))));
});

test("the checks catch a wrong answer, another request and a shared receipt", () =>
  withStack(async (stack) => {
    const next = () => callOf(hashJob(), { "X-API-Key": stack.about.internalApiKey });
    const [first, second] = (await drive({ url: stack.about.gatewayUrl, connections: 2, next }, 0)).exchanges;
    assert.ok(first && second);
    const otherRequest = { ...first.call, job: { ...first.call.job, body: {} } };

    assert.equal((await checkReceipts(stack, [first, second], "internal")).length, 2);
    await assert.rejects(checkReceipts(stack, [{ ...first, response: second.response }], "internal"), /strictly equal/);
    await assert.rejects(checkReceipts(stack, [{ ...first, call: otherRequest }], "internal"), /request differs/);
    await assert.rejects(checkReceipts(stack, [first, first], "internal"), /no receipt of its own/);
    await assert.rejects(checkReceipts(stack, [first], "x402"), /x402/);
  }));

test("the policy reads the argument of every kind of job", () =>
  withStack(async (stack) => {
    const client = stack.http.with({ "X-API-Key": stack.about.internalApiKey });
    for (const { path, body } of [hashJob(), pythonJob(), shellJob(), gvisorJob()]) {
      const marked = JSON.stringify(body).replace(/"(input|python_code|command|code)":"/, "$&#forbidden\\n");
      const reply = await client.post(path, JSON.parse(marked) as object);
      assert.equal(reply.status, 403, reply.text);
    }
  }));

test("the soak runs every kind of job, and its audit is clean", async () => {
  const { jobs } = await withStack((stack) => soak(stack, 0.01));
  assert.deepEqual(Object.entries(jobs).filter(([, count]) => count < 4), []);
});

test("ten minutes of them leave the services flat", { skip: !process.env.TOLLBOX_TEST_LONG && "needs --long" }, async () => {
  assert.equal((await bench("--soak")).stdout.match(/ flat$/gm)?.length, 5);
});
