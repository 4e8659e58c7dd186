// Paying for MCP tools in `_meta`, with the stock clients.

import assert from "node:assert/strict";
import { test } from "node:test";

import { McpClient } from "mppx/mcp/client";

import { atOnce, expectCharges, expectNothingHappened, randomJob, useStack } from "./harness/index.ts";
import { connect2025, connect2026, expectAnswer, expectRefusal, payByX402 } from "./harness/mcp.ts";
import { byEvm } from "./harness/mpp.ts";

const stack = await useStack({ keys: { team: { billing: "per_call" } } });
const client = await connect2025(stack);
const exec = (request, _meta) => client.callTool({ name: "exec", arguments: request, _meta });
const paying = async (wallet, request) => payByX402(stack, wallet.account, await exec(request));

for (const connect of [connect2025, connect2026]) {
  test(`${connect.name}: the offer fits outputSchema, and @x402/core pays it`, async () => {
    const [wallet, client, request] = [await stack.wallet(), await connect(stack), randomJob()];
    const { tools } = await client.listTools();
    assert.ok(tools.every((tool) => tool.outputSchema));

    const offer = await client.callTool({ name: "exec", arguments: request });
    assert.equal(offer.structuredContent.resource.url, "mcp://tool/exec");
    await expectNothingHappened(stack, wallet);
    const _meta = await payByX402(stack, wallet.account, offer);
    const result = await client.callTool({ name: "exec", arguments: request, _meta });

    const json = expectAnswer(result, { paymentProtocol: "x402", charged: true });
    await stack.verify(request, { json });
    await expectCharges(wallet, 1);
    const { success, payer, transaction } = result._meta["x402/payment-response"];
    assert.deepEqual([success, payer], [true, wallet.address]);
    assert.match(transaction, /^0x[0-9a-f]{64}$/);
  });
}

for (const key of [undefined, stack.keys.team]) {
  test(`mppx pays ${key ? "under a key" : "with no key"}, and gets its receipt`, async () => {
    const wallet = await stack.wallet();
    const methods = [byEvm(wallet.account)];
    const payer = McpClient.wrap(await connect2025(stack, { key }), { methods });

    const request = { input: "hello", dryRun: false };
    const result = await payer.callTool({ name: "hash_generate", arguments: request });

    expectAnswer(result, { paymentProtocol: "mpp", charged: true, dryRun: false });
    await expectCharges(wallet, 5);
    assert.deepEqual([result.receipt.status, result.receipt.method], ["success", "evm"]);
    assert.ok(result.receipt.challengeId);
  });
}

test("one payment sent 8 times at once buys one run, and no other request", async () => {
  const [wallet, request] = [await stack.wallet(), randomJob()];
  const payment = await paying(wallet, request);

  const results = await atOnce(8, () => exec(request, payment));

  assert.equal(new Set(results.map((result) => expectAnswer(result).stdout)).size, 1);
  expectRefusal(await exec(randomJob(), payment), "conflict");
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("an x402 v1 payment works too", async () => {
  const wallet = await stack.wallet();
  const { headers } = await wallet.sign({ version: 1 });
  const payment = JSON.parse(Buffer.from(headers["X-PAYMENT"], "base64").toString());
  const result = await exec(randomJob(), { "x402/payment": payment });
  expectAnswer(result, { charged: true });
  assert.equal(result._meta["x402/payment-response"].network, "base-sepolia");
});

test("a bad payment gets its reason and fresh offers, and runs nothing", async () => {
  const [wallet, request] = [await stack.wallet(0), randomJob()];
  const refused = await exec(request, await paying(wallet, request));
  assert.equal(expectRefusal(refused, "payment_refused", /too little/).accepts.length, 1);
  assert.ok(refused._meta["org.paymentauth/payment-required"].challenges.length > 0);

  expectRefusal(await exec(request, { "x402/payment": 7 }), "invalid_payment");
  expectRefusal(await exec(request, { "org.paymentauth/credential": {} }), "payment_refused");
  await expectNothingHappened(stack, wallet);
});

test("output is withheld until the money has moved", async () => {
  const [wallet, request] = [await stack.wallet(), randomJob()];
  const payment = await paying(wallet, request);
  const trap = stack.taps.payment.drop("before", "Capture");
  assert.ok(!("stdout" in expectRefusal(await exec(request, payment), "settlement_unknown")));
  trap.lift();

  expectAnswer(await exec(request, payment), { replayed: true });
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});
