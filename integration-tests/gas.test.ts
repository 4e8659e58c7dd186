// What Base does that anvil does not, with ether at a price: what gas may cost, and its nodes' errors.

import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";

import { parseEther, parseGwei, toHex } from "viem";

import { cleanAudit, quiet } from "./harness/books.ts";
import { chargingForData, FaultyNode, layered, limitingLogs, proxyErrors } from "./harness/faulty-node.ts";
import {
  atOnce,
  cent,
  decodeHeader,
  expectCharges,
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectResult,
  PausedJob,
  randomJob,
  retrying,
  settlementOf,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { freePort } from "./harness/ports.ts";
import { SmartAccount } from "./harness/smart-account.ts";

const port = await freePort();
const node = new FaultyNode(`http://127.0.0.1:${port}`);
const usualDataFee = parseGwei("9");
const base = (dataFee = usualDataFee) =>
  layered(
    (call, ask) => (call.method === "eth_maxPriorityFeePerGas" ? { result: toHex(parseGwei("0.001")) } : ask(call)),
    chargingForData(dataFee),
  );
node.conduct = base();

const payment = {
  rpc_url: await node.start(),
  // Base's defaults.
  ether_price: 4000,
  max_fee_gwei: "0.1",
  replace_after: "1s",
  settle_timeout: "500ms",
  allowances: { redeem_after: "1s", max_unsecured_debt: "0.02" },
};
const stack = await useStack({ config: { local: { rpc_port: port }, payment } });
const { http, chain } = stack;

// Writes to memory at 256 KiB, which costs 155,000 gas, and accepts any signature.
const hungryWallet = "0x5f6204000052631626ba7e60e01b5f5260205ff3";

const anvil = async (method, ...params) => (await node.ask({ method, params })).result;
const metric = (name) => stack.metric("payment", `tollbox_payment_${name}`);
const asked = (method) => node.history.filter((call) => call.method === method);
const reasonOf = (reply) => decodeHeader(reply.headers.get("payment-required")).error;

async function setBaseFee(gwei) {
  await anvil("anvil_setNextBlockBaseFeePerGas", toHex(parseGwei(gwei)));
  await anvil("evm_mine");
}

async function setDataFee(wei) {
  node.conduct = base(wei);
  await waitFor("the data fee", async () => (await metric("data_fee_gwei")) === Number(wei / 90_000n) / 1e9);
}

beforeEach(async () => {
  node.history = [];
  await setDataFee(usualDataFee);
  await setBaseFee("0.005");
});

test("`tollbox revenue` and the metrics show the gas of payments and refunds, with the L1 fee", async () => {
  const balance = async () => BigInt(await anvil("eth_getBalance", stack.about.gasAddress, "latest"));
  const [paying, before] = [http.with(await (await stack.wallet()).sign()), await balance()];
  const job = randomJob();
  const { jobId } = (await retrying(() => paying.exec(job))).json;
  await quiet(stack);
  await waitFor("the refund", async () => (await stack.cli("refund", jobId)).exitCode === 0);
  const spent = before - (await balance()) + 2n * usualDataFee;

  const { rows, total } = await waitFor(`${spent} wei to be counted`, async () => {
    const revenue = JSON.parse((await stack.cli("revenue", "--json")).stdout);
    return Math.abs(Number(parseEther(revenue.total.gasEther) - spent)) <= 1e9 && revenue;
  });

  const dollars = (4000 * Number(spent)) / 1e18;
  assert.ok(Math.abs(total.gas - dollars) < 2e-6, total.gas);
  expectFields(total, { net: "0.00", afterGas: `-${total.gas}` });
  expectFields(rows.at(-1), { rail: "gas", network: "base-sepolia" });
  await waitFor("the counter", async () => Math.abs((await metric("gas_spent_dollars_total")) - dollars) < 1e-5);
});

test("a payment whose gas would take over half of it is refused, and credit is not", async () => {
  const wallet = await stack.wallet();
  await setBaseFee("0.02");

  const refused = await (await wallet.stockClient(http)).exec(randomJob());

  expectProblem(refused, 402, "payment_refused", /cost \$0\.007596 in gas.*\$0\.02 or more of credit at POST \/credits/);
  assert.equal(reasonOf(refused), "amount_too_low");
  await expectNothingHappened(stack, wallet);
  assert.equal(await metric('turned_away_total{cause="gas"}'), 1);

  const buying = http.with(await wallet.sign({ value: 2n * cent })).with({ "Idempotency-Key": crypto.randomUUID() });
  const { apiKey } = (await retrying(() => buying.post("/credits", { amount: "0.02" }))).json;
  expectResult(await http.with({ "X-API-Key": apiKey }).exec(randomJob()), { charged: true });
});

test("a smart wallet is weighed by its own gas, even if it passes for a key", async () => {
  const [wallet, plain] = [await stack.wallet(), await stack.wallet()];
  await anvil("anvil_setCode", wallet.address, hungryWallet);
  await setBaseFee("0.012");

  const byContract = await http.with(await plain.sign({ from: wallet.address })).exec(randomJob());
  expectProblem(byContract, 402, "payment_refused", /in gas/);
  await expectNothingHappened(stack, wallet);

  const [byKey, job] = [http.with(await wallet.sign()), randomJob()];
  expectProblem(await retrying(() => byKey.exec(job)), 402, "payment_refused", /too much gas/);
  assert.deepEqual(asked("eth_sendRawTransaction"), []);

  const paying = http.with(await plain.sign());
  expectResult(await retrying(() => paying.exec(job)), { charged: true });
});

test("if fees rise during a smart wallet's job, it is not blamed, and is settled when they fall", async () => {
  const [wallet, job] = [await stack.wallet(), new PausedJob()];
  await anvil("anvil_setCode", wallet.address, hungryWallet);
  await setBaseFee("0.002");
  const paying = http.with(await (await stack.wallet(0)).sign({ from: wallet.address }));
  const first = paying.exec(job.request);
  await job.running();
  await setBaseFee("0.02");

  expectProblem(await job.finish(first), 503, "settlement_unknown");
  assert.deepEqual(asked("eth_sendRawTransaction"), []);

  await setBaseFee("0.002");
  expectResult(await retrying(() => paying.exec(job.request)), { charged: true, replayed: true });
});

test("the L1 data fee counts against the price, the reserve and the ceiling", async () => {
  const wallet = await stack.wallet();
  const call = async (value = cent) =>
    http.with(await wallet.sign({ value })).post("/credits", { amount: Number(value / cent) / 100 });

  // As much as 0.05 gwei for each unit of gas.
  await setDataFee(parseGwei("4500"));
  expectProblem(await call(), 402, "payment_refused", /in gas/);

  // Twice the reserve for gas alone.
  await chain.setGas(0.00014);
  expectProblem(await call(50n * cent), 503, "settlement_unavailable", /out of gas/);
  await chain.setGas(1);

  await setDataFee(parseGwei("9000"));
  expectProblem(await call(50n * cent), 503, "settlement_unavailable", /above our ceiling/);
  await expectNothingHappened(stack, wallet);
});

test("debts wait until they are worth their gas, and fresh wallets share one limit", async () => {
  const keys = [];
  for (let count = 0; count < 3; count++) {
    const wallet = await SmartAccount.deploy(stack, 100);
    const { json } = await http.post("/allowances", await wallet.application(await wallet.delegate(50)));
    keys.push(http.with({ "X-API-Key": json.apiKey }));
  }
  const [first, second, third] = keys;
  await setBaseFee("0.05");
  for (const key of [first, second]) expectResult(await key.exec(randomJob()));

  const refused = await third.exec(randomJob());
  expectProblem(refused, 402, "payment_refused", /no more than it has paid/);
  assert.equal(reasonOf(refused), "unsecured_debt_limit");
  await waitFor("the debts to be weighed again", () => asked("eth_estimateGas").length > 2);
  assert.deepEqual(asked("eth_sendRawTransaction"), []);

  await setBaseFee("0.001");

  const paidUp = (key) => waitFor("a redemption", async () => (await key.get("/account")).json.owed === "0.00");
  await Promise.all([paidUp(first), paidUp(second)]);
  expectResult(await third.exec(randomJob()), { charged: true });
  await paidUp(third);
});

for (const name of ["outOfRange", "noBackend"]) {
  test(`"${proxyErrors[name].error.message}" is asked again, and fails no call`, async () => {
    const wallet = await stack.wallet();
    const seen = new Set();
    const failingOnce = (call, ask) => {
      const text = JSON.stringify(call);
      if (seen.has(text)) return ask(call);
      seen.add(text);
      return proxyErrors[name];
    };
    node.conduct = layered(failingOnce, base());
    const [paying, job] = [http.with(await wallet.sign()), randomJob()];

    // On a slow machine a caller's wait for the chain may run out, which is no refusal.
    assert.ok([undefined, "settlement_unknown"].includes((await paying.exec(job)).json.code));

    expectResult(await retrying(() => paying.exec(job)), { charged: true });
    await expectCharges(wallet, 1);
  });
}

test("a search for logs that times out is narrowed", async () => {
  const [wallet, job] = [await stack.wallet(), new PausedJob()];
  const signed = await wallet.sign();
  node.conduct = layered(limitingLogs(10, proxyErrors.timeout), base());
  const pending = retrying(() => http.with(signed).exec(job.request));
  await job.running();
  const transaction = await chain.submit(signed);
  await anvil("anvil_mine", toHex(45));

  const reply = await job.finish(pending);

  assert.equal((await settlementOf(stack, reply)).reference, transaction);
  assert.ok(asked("eth_getLogs").some((call) => call.error));
});

test("a provider that reads for us and takes no transaction stops the jobs, until it does", async () => {
  const wallet = await stack.wallet();
  const suspended = () => metric('rail_suspended{method="eip3009"}');
  const refusal = { httpStatus: 403, error: { code: -32601, message: "rpc method is not whitelisted" } };
  node.conduct = layered((call, ask) => (call.method === "eth_sendRawTransaction" ? refusal : ask(call)), base());
  const [paying, job] = [http.with(await wallet.sign()), randomJob()];
  expectProblem(await paying.exec(job), 503, "settlement_unknown");
  await waitFor("the breaker", suspended);

  for (const reply of await atOnce(3, async () => http.with(await wallet.sign()).exec(randomJob()))) {
    expectProblem(reply, 503, /^settlement_/);
  }
  assert.equal(stack.runs, 1);

  node.conduct = base();

  expectResult(await retrying(() => paying.exec(job)), { charged: true });
  await waitFor("the breaker's reset", async () => (await suspended()) === 0);
  await cleanAudit(stack);
});
