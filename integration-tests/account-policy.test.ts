// A key to credit or to an allowance is no way round its wallet's blocks and limits.

import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";

import { expectProblem, expectResult, randomJob, useStack } from "./harness/index.ts";
import { reloading, withTimeLeft } from "./harness/policies.ts";
import { SmartAccount } from "./harness/smart-account.ts";

const open = { version: "1", default: "allow" };
const stack = await useStack({ policy: open });
const { http } = stack;
beforeEach(() => withTimeLeft(86_400, 50));

const usePolicy = (rules) => reloading(stack, () => stack.file("policy.json", { ...open, ...rules }));
const holderOf = (reply) => http.with({ "X-API-Key": reply.json.apiKey });

async function buyKey(wallet) {
  const reply = await (await wallet.stockClient(http)).post("/credits", { amount: "0.05" });
  expectResult(reply);
  return holderOf(reply);
}

for (const [path, nameOf] of Object.entries({
  payer: ({ address }) => address,
  grant: ({ address }) => `wallet:${address.toLowerCase()}`,
})) {
  test(`a block by ${path} stops the keys that the wallet has already`, async () => {
    const [buyer, granter] = [await stack.wallet(), await SmartAccount.deploy(stack, 9)];
    const application = await granter.application(await granter.delegate(5));
    const keys = [await buyKey(buyer), holderOf(await http.post("/allowances", application))];

    const condition = { path, op: "in", value: [buyer, granter].map(nameOf) };
    await usePolicy({ all_tools: { deny_if: [{ conditions: [condition] }] } });

    for (const key of keys) {
      expectProblem(await key.exec(randomJob()), 403, "denied");
      assert.equal((await key.get("/account")).json.spent, "0.00");
    }
    expectResult(await (await buyKey(await stack.wallet())).exec(randomJob()));
  });

  test(`a limit with scope ${path} counts a wallet and all of its keys together`, async () => {
    const limit = { counter: "jobs", window: "day", max: 2, scope: path };
    await usePolicy({ tools: { exec: { limits: [limit] } } });
    const wallet = await stack.wallet();

    expectResult(await http.with(await wallet.sign()).exec(randomJob()));
    expectResult(await (await buyKey(wallet)).exec(randomJob()));

    expectProblem(await (await buyKey(wallet)).exec(randomJob()), 429, "rate_limited");
  });
}

test("a limit on all spending counts credit when it is spent, and not when it is bought too", async () => {
  const spending = (max) => ({ limits: [{ counter: "usd", window: "day", max, increment_from: "price" }] });
  await usePolicy({ all_tools: spending(0.02), tools: { credits: spending(0.05) } });
  const wallet = await stack.wallet();

  const key = await buyKey(wallet);

  for (let call = 0; call < 2; call++) expectResult(await key.exec(randomJob()));
  expectProblem(await key.exec(randomJob()), 429, "rate_limited");
  const more = await (await wallet.stockClient(http)).post("/credits", { amount: "0.01" });
  expectProblem(more, 429, "rate_limited");
});
