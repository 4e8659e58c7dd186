// Buying credit, and keys that draw on it.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import {
  atOnce,
  cent,
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  output,
  randomJob,
  retrying,
  settlementOf,
  useStack,
} from "./harness/index.ts";

const stack = await useStack();
const { http, taps } = stack;

const keyed = (client) => client.with({ "Idempotency-Key": randomUUID() });
const holderOf = (reply) => http.with({ "X-API-Key": reply.json.apiKey });
const balanceOf = async (client) => (await client.get("/account")).json.balance;

async function buy(cents) {
  const wallet = await stack.wallet();
  const reply = await (await wallet.stockClient(http)).post("/credits", { amount: cents / 100 });
  expectResult(reply);
  return { wallet, reply, client: holderOf(reply) };
}

test("credit costs its amount, has a receipt, and its key is stored nowhere", async () => {
  const { wallet, reply, client } = await buy(25);

  expectResult(reply, { credited: "0.25", balance: "0.25", charged: true, apiKey: /^tb_/ });
  assert.equal(reply.headers.get("cache-control"), "no-store");
  await expectCharges(wallet, 25);
  await stack.verify({ amount: 0.25 }, reply, "credits");
  await settlementOf(stack, reply);
  assert.equal(stack.runs, 0);
  const account = { balance: "0.25", spent: "0.00", owed: "0.00", refillsAt: null };
  expectFields((await client.get("/account")).json, account);

  const dump = await output("pg_dump", [stack.about.databaseUrl]);
  assert.ok(dump.includes(reply.json.jobId));
  for (const form of ["utf8", "hex"]) {
    assert.ok(!dump.includes(Buffer.from(reply.json.apiKey).toString(form)));
  }
});

test("with the chain down, 8 calls at once on 5 cents: five run, three get 402", async () => {
  const { client } = await buy(5);
  taps.chain.drop("before", "*");
  const jobs = Array.from({ length: 8 }, randomJob);

  const replies = await atOnce(8, (index) => client.exec(jobs[index]));

  const sold = replies.filter(({ status }) => status === 200);
  assert.equal(stack.runs, 5);
  assert.equal(sold.length, 5);
  for (const reply of replies.filter((each) => !sold.includes(each))) {
    expectProblem(reply, 402, "payment_refused", /POST \/credits/);
  }
  expectResult(sold[0], { paymentProtocol: "credit", charged: true });
  await stack.verify(jobs[replies.indexOf(sold[0])], sold[0]);
  await settlementOf(stack, sold[0]);
  expectFields((await client.get("/account")).json, { balance: "0.00", spent: "0.05" });
});

test("a repeat, bad input and our own fault cost no credit", async () => {
  const { client } = await buy(5);
  const [once, job] = [keyed(client), randomJob()];
  const replies = await atOnce(4, () => once.exec(job));
  assert.equal(new Set(replies.map(({ json }) => json.stdout)).size, 1);
  expectProblem(await client.exec({}), 400, "invalid_request");
  taps.executor.drop("before", "RunJob");
  expectProblem(await client.exec(randomJob()), 503, "unavailable");

  assert.equal(await balanceOf(client), "0.04");
});

test("a key is topped up, and pays per call while it is empty", async () => {
  const { wallet, client } = await buy(1);
  const paying = await wallet.stockClient(client);
  expectResult(await paying.exec(randomJob()), { paymentProtocol: "credit" });
  expectResult(await paying.exec(randomJob()), { paymentProtocol: "x402" });

  const topUp = client.with(await wallet.sign({ value: 10n * cent }));
  for (const replayed of [false, true]) {
    const reply = await topUp.post("/credits", { amount: "0.10" });
    expectResult(reply, { balance: "0.10", apiKey: undefined, replayed });
  }
  await expectCharges(wallet, 1, 1, 10);
});

test("one purchase sent 8 times at once is credited once, and each reply has a new key", async () => {
  const wallet = await stack.wallet();
  const buyer = keyed(http).with(await wallet.sign());

  const replies = await atOnce(8, () => buyer.post("/credits", { amount: "0.01" }));

  assert.equal(new Set(replies.map(({ json }) => json.apiKey)).size, 8);
  for (const reply of replies) assert.equal(await balanceOf(holderOf(reply)), "0.01");
  await expectCharges(wallet, 1);
});

test("a spent payment alone gets no key, whether it bought credit or topped some up", async () => {
  const { wallet, client } = await buy(1);
  for (const sender of [http, keyed(http), client]) {
    const payment = await wallet.sign();
    expectResult(await sender.with(payment).post("/credits", { amount: "0.01" }));
    expectProblem(await http.with(payment).post("/credits", { amount: "0.01" }), 409, "conflict");
  }
});

test("a key that could not be made is owed, and a stock client's retry gets it", async () => {
  const wallet = await stack.wallet();
  const buyer = await wallet.stockClient(http);
  const trap = taps.iam.drop("before", "CreateKey");
  expectProblem(await buyer.post("/credits", { amount: "0.07" }), 503, "paid_not_run");
  trap.lift();

  const reply = await retrying(() => buyer.post("/credits", { amount: "0.07" }));

  expectResult(reply, { replayed: true, balance: "0.07", apiKey: /^tb_/ });
  await expectCharges(wallet, 7);
});

test("credit is never given away, and a bad amount is refused before money is asked", async () => {
  expectProblem(await stack.internal.post("/credits", { amount: 5 }), 400, "invalid_request");
  for (const amount of [0, -1, "0.001", 10_001, "five", null, [5]]) {
    expectProblem(await http.post("/credits", { amount, x: 1 }), 400, "invalid_request", /amount/);
  }
  expectProblem(await http.post("/credits"), 402, "payment_required");
  const underpaying = http.with(await (await stack.wallet()).sign());
  expectProblem(await underpaying.post("/credits", { amount: 1 }), 402, "payment_refused");
  expectProblem(await http.get("/account"), 401, "api_key_required");
  expectProblem(await stack.internal.get("/account"), 404, "not_found");
});

test("after all of that, the books balance", async () => {
  const { exitCode, stdout, stderr } = await stack.cli("audit");
  assert.equal(exitCode, 0, stdout + stderr);
});
