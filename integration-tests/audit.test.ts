// `tollbox audit`, on books that hold every rail. The tests build on one another's payments.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { cleanAudit, expectAuditToCatch, quiet, sql } from "./harness/books.ts";
import {
  atOnce,
  expectFields,
  expectProblem,
  expectResult,
  orLost,
  PausedJob,
  randomJob,
  retrying,
  settlementOf,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { byEvm, mppx } from "./harness/mpp.ts";
import { SmartAccount } from "./harness/smart-account.ts";
import { FakeStripe } from "./harness/stripe.ts";
import { startTempo } from "./harness/tempo.ts";

const [tempo, stripe] = [await startTempo(), await new FakeStripe().start()];
const stack = await useStack({
  config: {
    payment: {
      tempo: tempo.config,
      stripe: stripe.config(),
      allowances: { max_debt: "0.04", redeem_after: "1h" },
    },
  },
});
after(() => Promise.all([tempo.stop(), stripe.close()]));
const { chain, http, taps } = stack;

const holderOf = (reply) => http.with({ "X-API-Key": reply.json.apiKey });
const about = (findings, subject) => findings.items.find((item) => item.subject === subject);
const jobs = {};

async function buy(name, client, path = "/exec", body: object = randomJob()) {
  const reply = await retrying(() => client.post(path, body));
  expectResult(reply, { charged: true });
  jobs[name] = reply.json.jobId;
  return reply;
}

test("empty books balance", async () => {
  expectFields((await cleanAudit(stack)).checked, { entries: 0, payments: undefined });
});

test("payments on every rail balance, and credit and debt are listed", async () => {
  const wallet = await stack.wallet();
  await buy("x402", await wallet.stockClient(http));
  await buy("evm", mppx(http, byEvm(wallet.account)));
  await buy("tempo", mppx(http, (await tempo.wallet()).payer));
  const credit = await buy("card", mppx(http, stripe.payer()), "/credits", { amount: "5.00" });
  await buy("draw", holderOf(credit));
  const smart = await SmartAccount.deploy(stack, 50);
  const granted = await http.post("/allowances", await smart.application(await smart.delegate(50)));
  // Half of the cap is redeemed at once, and less waits.
  await buy("redeemed", holderOf(granted));
  await settlementOf(stack, await buy("redeemed too", holderOf(granted)));
  await buy("debt", holderOf(granted));
  await atOnce(2, () => stack.internal.exec(randomJob()));
  await quiet(stack);

  const report = await cleanAudit(stack);

  const entries = (await stack.entries()).length;
  assert.deepEqual(report.checked, {
    intents: 1,
    entries,
    payments: 8,
    accounts: 2,
    redemptions: 1,
    transfers: 3,
  });
  expectFields(report.owedByUs, { count: 1, amount: "4.99" });
  expectFields(report.owedToUs, { count: 1, amount: "0.01" });
  assert.equal(report.owedToUs.items[0].payer, smart.address);
  assert.deepEqual([report.unexplained.count, report.skipped], [0, {}]);
});

test("an edited row makes the audit fail, and is named", async () => {
  const paymentOf = (name, change) => ({
    table: name === "draw" ? "payment.draws" : "payment.payments",
    where: `job_id = '${jobs[name]}'`,
    change,
  });
  const entry = (index, change) => ({ table: "ledger.entries", where: `index = ${index}`, change });
  const all = (table, change) => ({ table: `payment.${table}`, where: "true", change });
  const edited = `convert_to(replace(convert_from(entry, 'UTF8'), '"v":1', '"v":2'), 'UTF8')`;
  const last = (await stack.entries()).length - 1;

  for (const [edit, complaint] of [
    [paymentOf("x402", "amount = 20000"), new RegExp(`job ${jobs.x402}[^]*has other terms`)],
    [paymentOf("x402", "amount = 0"), /has other terms/],
    [paymentOf("x402", "state = 'released'"), /delivered, but is not paid/],
    [paymentOf("x402", "details = '[]'"), /has other terms/],
    [paymentOf("x402", "credential = ''"), /shows no such payment/],
    [paymentOf("evm", "reference = 'none'"), /another reference/],
    [paymentOf("evm", "rail = 'elsewhere'"), /its payer or its rail/],
    [paymentOf("evm"), /books do not have/],
    [paymentOf("tempo", "payer = 'someone'"), /shows no such payment/],
    [paymentOf("draw", "amount = 1"), /has spent \$0.01/],
    [{ table: "payment.jobs", where: `id = '${jobs.x402}'` }, /has no job/],
    [
      { table: "payment.accounts", where: "kind = 'credit'", change: "credited = credited + 1" },
      /was credited/,
    ],
    [{ table: "payment.accounts", where: "kind = 'credit'" }, /account is missing/],
    [all("debts", "amount = 1"), /debt is not its price/],
    [all("debts", "paid_block = 1"), /disagree on whether it was paid/],
    [all("redemptions", "amount = 30000"), /chain shows no such transfer/],
    [entry(2, `entry = ${edited}`), /entry 2\n.*its text does not have the hash/],
    [
      entry(2, `entry = ${edited}, leaf_hash = sha256('\\x00' || ${edited})`),
      /root that was signed/,
    ],
    [entry(3, "subtrees = sha256('')"), /entry 3\n.*stored hashes/],
    [entry(0, "subject = 'other'"), /filed under another job/],
    [entry(1), /entry 1\n.*missing/],
    [entry(last), /the log ends first/],
    [
      { table: "ledger.head", where: "true", change: "checkpoint = 'x' || checkpoint" },
      /checkpoint/,
    ],
  ]) {
    await expectAuditToCatch(stack, edit, complaint);
  }
  await cleanAudit(stack);
});

test("a card payment that Stripe does not have is a mismatch", async () => {
  stripe.intents[0].status = "canceled";
  const { exitCode, stdout } = await stack.cli("audit");
  stripe.intents[0].status = "succeeded";

  assert.equal(exitCode, 1);
  assert.match(stdout, new RegExp(`job ${jobs.card}.*\n.*shows no such payment`));
});

test("a job that ran and was not paid for is owed to us", async () => {
  const [wallet, job] = [await stack.wallet(), new PausedJob()];
  const pending = http.with(await wallet.sign()).exec(job.request);
  await job.running();
  await cleanAudit(stack);
  await wallet.empty();
  expectProblem(await job.finish(pending), 402, "payment_refused");
  await quiet(stack);

  const { owedToUs } = await cleanAudit(stack);

  expectFields(
    owedToUs.items.find(({ payer }) => payer === wallet.address),
    { amount: "0.01" },
  );
});

test("money that arrives outside the books is listed, and is no mismatch", async () => {
  const wallet = await stack.wallet();
  const unspent = await wallet.sign();
  taps.executor.drop("before", "RunJob");
  expectProblem(await http.with(unspent).exec(randomJob()), 503, "unavailable");
  await quiet(stack);
  await chain.submit(unspent);
  const gift = await chain.submit(await wallet.sign({ value: 70_000n }));

  const { owedByUs, unexplained } = await cleanAudit(stack);

  expectFields(
    owedByUs.items.find(({ payer }) => payer === wallet.address),
    { amount: "0.01" },
  );
  expectFields(about(unexplained, `transaction ${gift}`), {
    amount: "0.07",
    payer: wallet.address,
  });
  assert.equal((await cleanAudit(stack, "--from-block", "9999")).unexplained.count, 0);
  expectFields((await cleanAudit(stack, "--limit", "0")).owedByUs, {
    count: 2,
    amount: "5.00",
    items: [],
  });
});

test("a result that was paid for and did not arrive is owed until it is collected", async () => {
  const [wallet, job, line] = [await stack.wallet(), new PausedJob(), new AbortController()];
  const paying = http.with(await wallet.sign());
  const abandoned = orLost(paying.until(line.signal).exec(job.request));
  await job.running();
  line.abort();
  await abandoned;
  await job.finish(waitFor("the charge", async () => (await wallet.charges()).length));
  const owed = async () => {
    await quiet(stack);
    return (await cleanAudit(stack)).owedByUs.items.filter(({ payer }) => payer === wallet.address);
  };

  expectFields((await owed())[0], { amount: "0.01", detail: /not seen to arrive/ });

  expectResult(await paying.exec(job.request), { replayed: true });
  assert.deepEqual(await owed(), []);
});

test("an audit that cannot read the chain does not pass, and only an admin may run one", async () => {
  const outage = taps.chain.drop("before", "eth_getTransactionReceipt");
  const blind = await stack.cli("audit");
  outage.lift();
  assert.deepEqual([blind.exitCode, blind.stdout], [1, ""]);
  assert.match(blind.stderr, /eth_getTransactionReceipt/);

  const keyFile = stack.file("internal.key", stack.about.internalApiKey);
  for (const command of [["audit"], ["refund", jobs.x402]]) {
    const refused = await stack.cli(...command, "--admin-key-file", keyFile);
    assert.match(refused.stderr, /not an admin key/);
    assert.equal(refused.exitCode, 1);
  }
});

test("a refund on another rail is left to the operator, and one on an allowance goes where its money is", async () => {
  const refund = async (name) => (await stack.cli("refund", jobs[name])).stderr;
  assert.match(await refund("tempo"), /paid on eip155:42431 .* pay it back there yourself/);
  assert.match(await refund("card"), /some of the credit .* is spent/);
  const owed = (await cleanAudit(stack)).owedToUs.amount;
  assert.match((await stack.cli("refund", jobs.debt)).stdout, /^Refunded \$0.01 to account:/);
  assert.equal(Number((await cleanAudit(stack)).owedToUs.amount).toFixed(2), (owed - 0.01).toFixed(2));

  const { exitCode, stdout } = await stack.cli("refund", jobs.redeemed, "--json");

  assert.equal(exitCode, 0, stdout);
  assert.equal(await chain.balanceOf(JSON.parse(stdout).recipient), 490_000n);
  assert.equal((await cleanAudit(stack)).checked.refunds, 2);
});

test("payments on a local chain that was lost are skipped", async () => {
  const rails =
    "SELECT count(DISTINCT rail) FROM payment.payments WHERE rail LIKE 'eip155:84532/%'";
  await stack.restart({ payment: { chain_instance: "another" } });
  await buy("later", await (await stack.wallet()).stockClient(stack.http));
  await waitFor("two chains", async () => (await sql(stack, rails)) === "2");

  const { skipped, owedToUs } = await cleanAudit(stack);

  assert.match(Object.keys(skipped).join(), /^eip155:84532\/[^,]+$/);
  assert.equal(owedToUs.count, 0);
});
