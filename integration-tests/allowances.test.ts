// ERC-7710 allowances, granted with MetaMask's kit. The last tests move the chain's clock.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { sql } from "./harness/books.ts";
import {
  atOnce,
  cent,
  expectFields,
  expectProblem,
  expectResult,
  output,
  randomJob,
  settlementOf,
  stranger,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { passTime, SmartAccount } from "./harness/smart-account.ts";

const stack = await useStack();
const { chain, http, taps } = stack;

const sum = (amounts) => amounts.reduce((total, amount) => total + amount, 0n);
const accountOf = async (client) => (await client.get("/account")).json;
const until = (client, field, value) =>
  waitFor(`${field} to be ${value}`, async () => (await accountOf(client))[field] === value);

async function grant(wallet, cents, choices) {
  const delegation = await wallet.delegate(cents, choices);
  const reply = await http.post("/allowances", await wallet.application(delegation));
  assert.equal(reply.status, 200, reply.text);
  return { delegation, reply, client: http.with({ "X-API-Key": reply.json.apiKey }) };
}

async function spend(client, cents) {
  for (const reply of await atOnce(cents, () => client.exec(randomJob()))) expectResult(reply);
}

test("the clients in docs/accounts.md work", async () => {
  process.env.TOLLBOX_URL = stack.about.gatewayUrl;
  process.env.WALLET_KEY = stack.about.payerKey;
  process.env.TOLLBOX_LOCAL_JSON = join(stack.dataFolder, "local.json");
  const page = readFileSync(join(import.meta.dirname, "../docs/accounts.md"), "utf8");
  const paidBy = [];
  for (const [, code] of page.matchAll(/^```js\n(.*?)^```/gms)) {
    const reply = JSON.parse(await output(process.execPath, ["--input-type=module", "-e", code]));
    assert.equal(reply.stdout, "hi\n");
    paidBy.push(reply.paymentProtocol);
  }
  assert.deepEqual(paidBy, ["credit", "erc7710", "credit"]);
  assert.equal(await sql(stack, "SELECT bool_and(expires_at IS NOT NULL) FROM payment.allowances"), "t");
});

test("the 402 says how to grant a limit, and to whom", async () => {
  const { erc7710 } = (await http.post("/exec")).json;
  assert.match(erc7710, new RegExp(`${stack.about.gasAddress}.*/allowances`));
});

test("only its owner gets a key to a delegation, and only from this server", async () => {
  const [wallet, other] = [await SmartAccount.deploy(stack, 9), await SmartAccount.deploy(stack, 9)];
  const { delegation, reply } = await grant(wallet, 5);
  const apply = async (signer, changes) =>
    http.post("/allowances", await signer.application(delegation, changes));

  expectProblem(await apply(other), 400, "invalid_proof");
  expectProblem(await apply(wallet, { url: "http://127.0.0.1:1/allowances" }), 400, "invalid_proof");
  expectProblem(await apply(wallet, { expires: 1 }), 400, "invalid_request", /expires/);
  expectProblem(await http.post("/allowances", {}), 400, "invalid_request", /permissionContext/);
  expectFields((await apply(wallet)).json, { accountId: reply.json.accountId, dailyLimit: "0.05" });
});

test("a delegation that could not be redeemed is refused", async () => {
  const wallet = await SmartAccount.deploy(stack, 9);
  const revoked = await wallet.delegate(1);
  await wallet.revoke(revoked);
  const cases = [
    [await wallet.delegate(5, { to: stranger() }), /delegate must be/],
    [await wallet.delegate(5, { caveats: [{ type: "limitedCalls", limit: 1 }] }), /cannot honour/],
    [{ ...(await wallet.delegate(5)), signature: revoked.signature }, /would not redeem/],
    [revoked, /would not redeem/],
  ];
  for (const [delegation, cause] of cases) {
    const reply = await http.post("/allowances", await wallet.application(delegation));
    expectProblem(reply, 400, "invalid_allowance", cause);
  }
});

test("with the caveats of GET /allowances, the gas key can pay only the payee, for 30 days", async () => {
  const wallet = await SmartAccount.deploy(stack, 100);
  const { caveats } = (await http.get("/allowances")).json;
  const { delegation } = await grant(wallet, 5, { caveats });
  const inDays = (days) => ({ time: BigInt(Math.floor(Date.now() / 1000) + days * 86_400) });

  await wallet.tryRedeeming(delegation, chain.payTo, inDays(29));
  await assert.rejects(wallet.tryRedeeming(delegation, stranger()), /AllowedCalldataEnforcer/);
  await assert.rejects(wallet.tryRedeeming(delegation, chain.payTo, inDays(31)), /TimestampEnforcer/);
  await wallet.tryRedeeming(await wallet.delegate(5), stranger(), inDays(31));
});

test("caveats that we honour are redeemed, and each call is then logged as settled", async () => {
  const wallet = await SmartAccount.deploy(stack, 100);
  const beforeThreshold = Math.floor(Date.now() / 1000) + 3600;
  const caveats = [
    { type: "timestamp", afterThreshold: 0, beforeThreshold },
    { type: "nonce", nonce: "0x00" },
    { type: "redeemer", redeemers: [stack.about.gasAddress] },
    { type: "allowedCalldata", startIndex: 4, value: `0x${chain.payTo.slice(2).padStart(64, "0")}` },
  ];
  const { client } = await grant(wallet, 1, { caveats });
  const job = randomJob();

  const reply = await client.exec(job);

  expectResult(reply, { paymentProtocol: "erc7710", charged: true });
  await stack.verify(job, reply);
  const { reference } = await settlementOf(stack, reply);
  const transfer = { payer: wallet.address, amount: cent, transaction: reference };
  assert.deepEqual(await chain.charges(wallet.address), [transfer]);
});

test("calls need no chain until the cap, where they wait for a redemption", async () => {
  const wallet = await SmartAccount.deploy(stack, 500);
  const { client } = await grant(wallet, 200);
  const outage = taps.chain.drop("before", "*");
  await spend(client, 50);
  const holds = taps.payment.count("Hold");

  const waiting = client.exec(randomJob());
  await waitFor("the call to be put off", () => taps.payment.count("Hold") > holds + 2);
  assert.equal(stack.runs, 50);
  outage.lift();

  expectResult(await waiting);
  assert.deepEqual(await wallet.payments(), [50n * cent]);
});

test("a crash after a redemption was sent does not send it twice", async () => {
  const wallet = await SmartAccount.deploy(stack, 100);
  const { client } = await grant(wallet, 100);
  const trap = taps.chain.hold("after", "eth_sendRawTransaction");
  await spend(client, 25);
  await trap.reached();

  await stack.kill("payment");
  trap.lift("drop");

  await until(client, "owed", "0.00");
  assert.deepEqual(await wallet.payments(), [25n * cent]);
});

test("an emptied wallet stops the calls, and pays once it is refilled", async () => {
  const wallet = await SmartAccount.deploy(stack, 100);
  const { client } = await grant(wallet, 50);
  await spend(client, 3);
  await wallet.empty();

  await until(client, "balance", "0.00");
  expectProblem(await client.exec(randomJob()), 402, "payment_refused", /holds too little/);

  await chain.mint(wallet.address, 4n * cent);
  await until(client, "owed", "0.00");
  assert.deepEqual(await wallet.payments(), [3n * cent]);
});

test("after a revocation the calls stop, and the loss is within the cap", async (t) => {
  const wallet = await SmartAccount.deploy(stack, 500);
  const { client, delegation } = await grant(wallet, 500);
  await spend(client, 5);
  await wallet.revoke(delegation);

  let sold = 5;
  let reply;
  while ((reply = await client.exec(randomJob())).status === 200) sold++;

  expectProblem(reply, 403, "allowance_revoked");
  assert.ok(sold <= 50, `${sold} calls went unpaid`);
  assert.deepEqual(await wallet.payments(), []);
  expectFields(await accountOf(client), { active: false, owed: (sold / 100).toFixed(2) });
  t.diagnostic(`${sold} cents were lost`);
});

// The service has no clock that a test could move, so this waits for a day to end.
const skip = !process.env.TOLLBOX_TEST_LONG && "it needs scripts/test --long";
test("a limit refills by the service's own clock, while the chain is idle", { skip }, async () => {
  const wallet = await SmartAccount.deploy(stack, 100);
  const dayEnd = Math.ceil(Date.now() / 1000) + 25;
  const scope = {
    type: "erc20PeriodTransfer",
    tokenAddress: stack.about.usdc,
    periodAmount: cent,
    periodDuration: 86_400,
    startDate: dayEnd - 86_400,
  };
  const { client } = await grant(wallet, 1, { scope });
  await spend(client, 1);
  await until(client, "owed", "0.00");
  expectProblem(await client.exec(randomJob()), 429, "allowance_exhausted");

  await waitFor("the day to end", () => Date.now() > 1000 * dayEnd);

  await spend(client, 1);
  await until(client, "owed", "0.00");
  assert.deepEqual(await wallet.payments(), [cent, cent]);
});

test("$0.50 a day sells 50 of 60 calls at once, in a few transfers, refills, and is revoked", async (t) => {
  const wallet = await SmartAccount.deploy(stack, 500);
  const { client, delegation, reply: granted } = await grant(wallet, 50);
  expectFields(granted.json, { dailyLimit: "0.50", balance: "0.50" });

  for (const days of [1n, 2n]) {
    const replies = await atOnce(60, () => client.exec(randomJob()));

    const refused = replies.filter(({ status }) => status !== 200);
    for (const reply of refused) expectProblem(reply, 429, "allowance_exhausted");
    assert.equal(refused.length, 10);
    await until(client, "owed", "0.00");
    const transfers = await wallet.payments();
    assert.equal(sum(transfers), days * 500_000n);
    assert.ok(transfers.length <= 3n * days, `it took ${transfers.length} transfers`);
    t.diagnostic(`transfers so far: ${transfers.join(", ")}`);

    await passTime(stack, 86_400);
    await until(client, "balance", "0.50");
  }
  assert.equal(stack.runs, 100);

  await wallet.revoke(delegation);
  const lost = (await atOnce(60, () => client.exec(randomJob()))).filter((r) => r.status === 200);
  await until(client, "active", false);
  expectProblem(await client.exec(randomJob()), 403, "allowance_revoked");
  assert.ok(lost.length <= 50, `${lost.length} calls went unpaid`);
  assert.equal((await accountOf(client)).owed, (lost.length / 100).toFixed(2));
  assert.equal(sum(await wallet.payments()), 1_000_000n);
  t.diagnostic(`of 60 calls at once after the revocation, ${lost.length} went unpaid`);
});

test("a small debt is redeemed before its day ends", async () => {
  const wallet = await SmartAccount.deploy(stack, 100);
  const { client } = await grant(wallet, 50);
  await spend(client, 2);
  assert.deepEqual(await wallet.payments(), []);

  await passTime(stack, 86_400 - 540);

  await until(client, "owed", "0.00");
  assert.deepEqual(await wallet.payments(), [2n * cent]);
});

test("after all of that, the books balance", async () => {
  const { exitCode, stdout, stderr } = await stack.cli("audit");
  assert.equal(exitCode, 0, stdout + stderr);
});
