// Runs the bench on the real stack. Nothing here depends on how fast anything is.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { checkReceipts } from "./checks.ts";
import { temporaryFolder, withCleanup } from "./cleanup.ts";
import { compare } from "./compare.ts";
import { callOf, gvisorJob, hashJob, pythonJob, shellJob } from "./jobs.ts";
import { drive } from "./load/load.ts";
import { parseOptions } from "./options.ts";
import type { Result } from "./report/result.ts";
import type { Row } from "./row.ts";
import { rows } from "./rows/index.ts";
import { soak } from "./soak/soak.ts";
import { buyCredit, internalKey, policyWithLimit, startStack } from "./tollbox.ts";

const bench = (...args: string[]) => promisify(execFile)(process.execPath, [join(import.meta.dirname, "main.ts"), ...args]);

/** Two turns, since a side keeps its stack from one to the next. */
const quickRun = (name: string) => compare(parseOptions(["--quick", "--turns", "2"], [name]), () => undefined);

async function smoke({ name, figures }: Row): Promise<void> {
  const measured = (await quickRun(name)).rows.flatMap((row) => row.figures);
  assert.deepEqual(
    measured.map(({ key, ratio = NaN, met }) => [key, ratio > 0, met !== undefined]),
    figures.filter(({ optional }) => !optional).map(({ key, target }) => [key, true, target !== undefined]),
  );
}

test("every row measures each of its figures", { concurrency: 2 }, async (t) => {
  await Promise.all(rows.map((row) => t.test(row.name, () => smoke(row))));
});

test("the rows that follow one that fails are still measured", async () => {
  const { rows } = await compare(parseOptions(["--quick", "--side", "baseline"], ["unheard-of", "python-one"]), () => undefined);
  assert.deepEqual(rows.map(({ name }) => name), ["python-one"]);
});

test("the command prints verdicts and where the time goes, and writes the result", () =>
  withCleanup(async (defer) => {
    const file = join(temporaryFolder(defer), "result.json");
    const { stdout } = await bench("--only", "shell", "--quick", "--detail", "--json", file);
    assert.match(stdout, /^shell +p50.*x +(met|missed)$/m);
    assert.match(stdout, /each step.*\nRow .*\brun\b.*\nshell +\d/);
    assert.equal((JSON.parse(readFileSync(file, "utf8")) as Result).rows[0]?.name, "shell");
  }));

test("the checks catch a wrong answer, another request and a shared receipt", () =>
  withCleanup(async (defer) => {
    const stack = await startStack(defer);
    const next = () => callOf(hashJob(), internalKey(stack));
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
  withCleanup(async (defer) => {
    const stack = await startStack(defer);
    const client = stack.http.with(internalKey(stack));
    for (const { path, body } of [hashJob(), pythonJob(), shellJob(), gvisorJob()]) {
      const marked = JSON.stringify(body).replace(/"(input|python_code|command|code)":"/, "$&#forbidden\\n");
      const reply = await client.post(path, JSON.parse(marked) as object);
      assert.equal(reply.status, 403, reply.text);
    }
  }));

test("the policy's limit counts a call on credit", () =>
  withCleanup(async (defer) => {
    const stack = await startStack(defer, {}, policyWithLimit(0.01));
    const client = stack.http.with(await buyCredit(stack));
    const statuses: number[] = [];
    // The third is for a day that ends after the first.
    for (const { path, body } of [hashJob(), hashJob(), hashJob()]) statuses.push((await client.post(path, body)).status);
    assert.ok(statuses[0] === 200 && statuses.includes(429), statuses.join());
  }));

test("the soak runs every kind of job, and its audit is clean", async () => {
  const { jobs } = await soak(0.01);
  assert.deepEqual(Object.entries(jobs).filter(([, count]) => count < 4), []);
});

test("ten minutes of them leave the services flat", { skip: !process.env.TOLLBOX_TEST_LONG && "needs --long" }, async () => {
  assert.equal((await bench("--soak")).stdout.match(/ flat$/gm)?.length, 5);
});
