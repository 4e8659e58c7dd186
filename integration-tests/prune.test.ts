// `tollbox prune`, the horizon, and an audit that goes on. The tests build on one another's books.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { cleanAudit, expectAuditToCatch, quiet, sql } from "./harness/books.ts";
import { fillBooks } from "./harness/fill-log.ts";
import {
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  randomJob,
  retrying,
  run,
  settlementOf,
  tollbox,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { SmartAccount } from "./harness/smart-account.ts";

const filled = process.env.TOLLBOX_TEST_LONG ? 100_000 : 300;
const stack = await useStack({
  config: { payment: { allowances: { max_debt: "0.04", redeem_after: "1h" } } },
});
const state = join(stack.folder, "audit.json");
const holderOf = (reply) => stack.http.with({ "X-API-Key": reply.json.apiKey });
const count = async (rows) => Number(await sql(stack, `SELECT count(*) FROM ${rows}`));

async function ask(...words) {
  const { exitCode, stdout, stderr } = await run(tollbox, [...words, "--json", "--data", stack.dataFolder], 900_000);
  assert.equal(exitCode, 0, stdout + stderr);
  return JSON.parse(stdout);
}

async function buy(client, path = "/exec", body: object = randomJob()) {
  const reply = await retrying(() => client.post(path, body));
  expectResult(reply);
  return reply;
}

/** Makes all that has happened so far ten days older. */
async function age() {
  await quiet(stack);
  for (const [table, column] of [
    ["payment.jobs", "alive_at"],
    ["payment.payments", "paid_at"],
    ["payment.draws", "paid_at"],
    ["payment.transaction_attempts", "signed_at"],
    ["ledger.jobs", "time"],
    ["ledger.settlements", "time"],
  ]) {
    await sql(stack, `UPDATE ${table} SET ${column} = ${column} - interval '10 days'`);
  }
}

test(`after a prune of ${filled} jobs the audit is clean, a receipt verifies and a payment buys nothing`, { timeout: 1_800_000 }, async () => {
  const wallet = await stack.wallet(200);
  const stock = await wallet.stockClient(stack.http);
  await buy(stock);
  // Only a search that still starts at the first payment, which is pruned, finds this stray one.
  await stack.chain.submit(await (await stack.wallet()).sign());
  await stack.wallet();
  const credit = await buy(stack.http.with(await wallet.sign({ value: 1_000_000n })), "/credits", { amount: "1.00" });
  const refunded = await buy(stock);
  await ask("refund", refunded.json.jobId);
  const session = await buy(stock, "/sessions", {});
  const [request, payment] = [randomJob(), await wallet.sign()];
  const keyed = { "Idempotency-Key": randomUUID() };
  const old = await buy(stack.http.with(payment).with(keyed), "/exec", request);
  await buy(holderOf(credit));
  await buy(stack.internal.with({ "Idempotency-Key": randomUUID() }));
  const undelivered = await buy(stock);

  const smart = await SmartAccount.deploy(stack, 50);
  const granted = await stack.http.post("/allowances", await smart.application(await smart.delegate(50)));
  await buy(holderOf(granted));
  await settlementOf(stack, await buy(holderOf(granted)));
  const debt = await buy(holderOf(granted));
  const seen = "payment.debts JOIN payment.allowances ON id = allowance_id WHERE paid_block <= block";
  await waitFor("the allowance to see its redemption", async () => (await count(seen)) === 2);
  await waitFor("a transaction to be closed", () => count("payment.transactions WHERE metered AND NOT open"));

  await fillBooks(stack, credit.json.jobId, filled);
  await age();
  await sql(stack, `UPDATE payment.jobs SET delivered = false, result_stored = true WHERE id = '${undelivered.json.jobId}'`);
  const recent = await buy(stock);
  await quiet(stack);
  const standing = async () => ({
    owed: await ask("audit").then(({ owedByUs, owedToUs, unexplained }) => ({ owedByUs, owedToUs, unexplained })),
    revenue: (await ask("revenue")).rows.map(({ day, protocol, payments, received, refunded }) => [day, protocol, payments, received, refunded]),
    balance: (await holderOf(credit).get("/account")).json,
  });
  const before = await standing();
  assert.deepEqual([before.owed.owedByUs.count, before.owed.owedToUs.count, before.balance.accountId], [2, 1, credit.json.jobId]);
  assert.equal(before.owed.unexplained.count, 1);

  const { deleted } = await ask("prune", "--before", "7d");

  assert.equal(deleted.jobs, filled + 6);
  assert.ok(deleted.transactions > 0 && deleted.history > 2 * filled);
  const kept = [credit, refunded, session, undelivered, debt, recent].map(({ json }) => json.jobId);
  assert.deepEqual((await sql(stack, "SELECT id FROM payment.jobs")).split("\n").sort(), kept.sort());
  assert.equal(await sql(stack, "SELECT job_id FROM ledger.jobs"), recent.json.jobId);
  assert.deepEqual(await standing(), before);
  await stack.verify(request, old);

  const runs = stack.runs;
  for (const client of [stack.http.with(payment).with(keyed), stack.http.with(payment)]) {
    for (const body of [request, randomJob()]) expectProblem(await client.exec(body), 410, "result_expired");
  }
  assert.equal(stack.runs, runs);
  await expectCharges(wallet, 1, 100, 1, 5, 1, 1, 1);
  assert.match((await stack.cli("refund", old.json.jobId)).stderr, /pruned/);
  await buy(holderOf(credit));
});

test("an audit goes on from its last clean run, and still lists what is owed", { timeout: 1_800_000 }, async () => {
  await age();
  const first = await ask("audit", "--state", state);
  assert.ok(first.checked.entries > 2 * filled);
  const reply = await buy(await (await stack.wallet()).stockClient(stack.http));
  await quiet(stack);
  const saved = readFileSync(state, "utf8");

  const change = `UPDATE payment.payments SET amount = 20001 - amount WHERE job_id = '${reply.json.jobId}'`;
  await sql(stack, change);
  expectFields(await stack.cli("audit", "--state", state), { exitCode: 1, stdout: /other terms/ });
  assert.equal(readFileSync(state, "utf8"), saved);
  await sql(stack, change);

  const next = await cleanAudit(stack, "--state", state);
  assert.equal(next.checked.entries, 2);
  assert.ok(next.checked.payments < first.checked.payments);
  assert.deepEqual([next.owedByUs, next.owedToUs], [first.owedByUs, first.owedToUs]);
  assert.equal((await cleanAudit(stack, "--state", state)).checked.entries, 0);
  const { blocks, ...rest } = JSON.parse(saved);
  const ahead = stack.file("ahead.json", { ...rest, blocks: { [Object.keys(blocks)[0]]: 1e9 } });
  assert.ok(next.checked.transfers > 0 && !(await cleanAudit(stack, "--state", ahead)).checked.transfers);

  const other = stack.file("other.json", { entries: 1, tree: `0x${"0".repeat(64)}`, blocks: {} });
  expectFields(await run(tollbox, ["audit", "--state", other, "--data", stack.dataFolder], 900_000), {
    exitCode: 1,
    stdout: /do not lead to the root/,
  });
  expectFields(await stack.cli("audit", "--state", stack.file("notes", "mine")), { exitCode: 2, stderr: /not an audit's state/ });
});

test("a prune leaves a mismatch for the audit, and needs an admin and an old enough time", async () => {
  const reply = await buy(await (await stack.wallet()).stockClient(stack.http));
  await age();
  const where = `job_id = '${reply.json.jobId}'`;
  await sql(stack, `UPDATE payment.payments SET amount = amount + 1 WHERE ${where}`);
  await ask("prune", "--before", "7d");
  assert.equal(await count(`payment.payments WHERE ${where}`), 1);
  await sql(stack, `UPDATE payment.payments SET amount = amount - 1 WHERE ${where}`);
  if (filled < 1000) {
    await expectAuditToCatch(stack, { table: "payment.pruned_jobs", where: "reference IS NOT NULL" }, /do not have/);
  }

  expectFields(await stack.cli("prune", "--before", "2d"), { exitCode: 2, stderr: /at least 3 days/ });
  expectFields(await stack.cli("prune"), { exitCode: 2, stderr: /--before must be a day/ });
  const keyFile = stack.file("internal.key", stack.about.internalApiKey);
  expectFields(await stack.cli("prune", "--before", "7d", "--admin-key-file", keyFile), { exitCode: 1, stderr: /not an admin key/ });
  assert.ok((await count("ledger.events WHERE action = 'Prune'")) > 0);
});

test("with a horizon, it happens by itself", async () => {
  const { json } = await buy(await (await stack.wallet()).stockClient(stack.http));
  await age();
  await stack.restart({ payment: { retention_days: 9 } });
  const left = `(SELECT id::text FROM payment.jobs UNION SELECT job_id FROM ledger.jobs) AS ids WHERE id = '${json.jobId}'`;
  await waitFor("the job to go", async () => (await count(left)) === 0);
  assert.equal((await ask("audit", "--state", state)).balanced, true);
});
