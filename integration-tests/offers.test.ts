// The 402, and the payments that must buy nothing.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  cent,
  decodeHeader,
  encodeHeader,
  expectCharges,
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectResult,
  randomJob,
  secondsFromNow,
  stranger,
  useStack,
} from "./harness/index.ts";

// As behind a proxy. It only ever appears in offers.
const publicUrl = "https://tollbox.example/paid";
const stack = await useStack({ config: { gateway: { public_url: publicUrl } } });
const { about, http } = stack;

const offerV2 = (reply) => decodeHeader(reply.headers.get("payment-required"));

test("one 402 serves both x402 versions", async () => {
  const reply = await http.exec(randomJob());

  expectProblem(reply, 402, "payment_required");
  assert.equal(reply.headers.get("cache-control"), "no-store");
  expectFields(reply.json, { amount: "0.01", currency: "USDC", network: "base-sepolia" });
  const common = { scheme: "exact", asset: about.usdc, payTo: about.payTo, maxTimeoutSeconds: 300 };

  expectFields(reply.json, { x402Version: 1, error: /\w/, erc7710: /\w/ });
  const [v1] = reply.json.accepts;
  expectFields(v1, { ...common, maxAmountRequired: "10000", network: "base-sepolia" });
  expectFields(v1, { description: /\w/, mimeType: "application/json" });
  assert.ok(reply.json.accepts.every(({ network }) => !network.includes(":")));

  assert.equal(offerV2(reply).x402Version, 2);
  const [v2] = offerV2(reply).accepts;
  expectFields(v2, { ...common, amount: "10000", network: "eip155:84532" });
  for (const { extra } of [v1, v2]) expectFields(extra, { name: "USDC", version: "2" });
  assert.match(reply.headers.get("payment-required"), /^([A-Za-z0-9+/]{4})*[A-Za-z0-9+/=]{4}$/);
  assert.equal(stack.runs, 0);
});

test("offers name the configured public URL, whatever the request's headers say", async () => {
  const reply = await http.with({ "X-Forwarded-Host": "other.example" }).exec(randomJob());
  assert.equal(reply.json.accepts[0].resource, `${publicUrl}/exec`);
  assert.equal(offerV2(reply).resource.url, `${publicUrl}/exec`);
});

test("a directory's probe gets the 402, and any other invalid request 400", async () => {
  for (const path of ["/exec", "/exec/tool"]) {
    for (const body of [undefined, "", "{}", " { }\r\n"]) {
      const reply = await http.post(path, body);
      expectProblem(reply, 402, "payment_required");
      assert.equal(reply.json.amount, "0.01");
    }
    for (const body of ["{", "[]", "null", `{"other": 1}`]) {
      expectProblem(await http.post(path, body), 400, "invalid_request");
    }
  }
});

test("an invalid request leaves its payment unspent", async () => {
  const wallet = await stack.wallet();
  const paying = http.with(await wallet.sign());

  for (const request of [{}, { command: "true", timeout_ms: 1 }]) {
    expectProblem(await paying.exec(request), 400, "invalid_request");
  }

  await expectNothingHappened(stack, wallet);
  expectResult(await paying.exec(randomJob()), { charged: true, replayed: false });
});

const wrongPayments = [
  ["too small an amount", () => ({ value: cent - 1n }), /value|amount/],
  ["too large an amount", () => ({ value: cent + 1n }), /value|amount/],
  ["another payee", () => ({ to: stranger() }), /recipient/],
  ["another network", () => ({ chainId: 8453 }), /network/],
  ["a signature for another network", () => ({ signedForChainId: 8453 }), /signature/],
  ["another token", () => ({ asset: stranger() }), /signature|asset|requirements/],
  ["another signer", async () => ({ from: (await stack.wallet()).address }), /signature/],
  ["a time that has passed", () => ({ validBefore: secondsFromNow(-1) }), /valid_before/],
  ["a time yet to come", () => ({ validAfter: secondsFromNow(200) }), /valid_after/],
  ["an end before the job's timeout", () => ({ validBefore: secondsFromNow(55) }), /valid_before/],
];

for (const [flaw, terms, reason] of wrongPayments) {
  test(`a payment with ${flaw} runs nothing`, async () => {
    const wallet = await stack.wallet();
    for (const version of [1, 2]) {
      const payment = await wallet.sign({ version, ...(await terms()) });
      const reply = await http.with(payment).exec({ ...randomJob(), timeout_ms: 60_000 });
      expectProblem(reply, 402, "payment_refused");
      assert.match(reply.json.error, reason);
      assert.match(offerV2(reply).error, reason);
    }
    await expectNothingHappened(stack, wallet);
  });
}

test("a payment that ends soon is enough for a short job", async () => {
  const wallet = await stack.wallet();
  const payment = await wallet.sign({ validBefore: secondsFromNow(55) });
  expectResult(await http.with(payment).exec({ ...randomJob(), timeout_ms: 5000 }));
  await expectCharges(wallet, 1);
});

test("a payment from an empty wallet runs nothing", async () => {
  const wallet = await stack.wallet(0);
  const reply = await http.with(await wallet.sign()).exec(randomJob());
  expectProblem(reply, 402, "payment_refused");
  assert.match(reply.json.error, /insufficient/);
  await expectNothingHappened(stack, wallet);
});

test("a payment that was spent on chain before we saw it runs nothing", async () => {
  const wallet = await stack.wallet();
  const payment = await wallet.sign();
  await stack.chain.submit(payment);
  expectProblem(await http.with(payment).exec(randomJob()), 402, "payment_refused");
  assert.equal(stack.runs, 0);
});

test("our own price counts, not the unsigned one that a payment repeats", async () => {
  const wallet = await stack.wallet();
  const { message } = await wallet.sign();
  const { payload } = (await wallet.sign({ value: 1n })).message;
  const paying = http.with({ "PAYMENT-SIGNATURE": encodeHeader({ ...message, payload }) });
  expectProblem(await paying.exec(randomJob()), 402, "payment_refused");
  await expectNothingHappened(stack, wallet);
});

test("a malformed payment is 400, and runs nothing", async () => {
  const wallet = await stack.wallet();
  for (const version of [1, 2]) {
    const { message, headers, authorization, signature } = await wallet.sign({ version });
    const [[name, sound]] = Object.entries(headers);
    const withPayload = (payload) => encodeHeader({ ...message, payload });
    const withField = (field) =>
      withPayload({ signature, authorization: { ...authorization, ...field } });
    for (const value of [
      "not base64!",
      "\xff\xfe",
      btoa("not JSON"),
      sound.slice(0, 200),
      encodeHeader([]),
      encodeHeader({}),
      withPayload(null),
      withPayload({ authorization }),
      withPayload({ authorization, signature: "0xzz" }),
      withField({ from: "0x1234" }),
      withField({ nonce: "0x00" }),
      withField({ value: "-10000" }),
      withField({ value: 2n ** 256n + cent }),
      withField({ validBefore: null }),
    ]) {
      const reply = await http.with({ [name]: value }).exec(randomJob());
      assert.equal(reply.status, 400, `${name}: ${value} gave ${reply.text}`);
      expectProblem(reply, 400, "invalid_payment");
    }
  }
  await expectNothingHappened(stack, wallet);
});
