// MPP's envelope on each of its chains, with the unmodified mppx.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { after, beforeEach, describe, test } from "node:test";

import { Challenge, Credential, Receipt } from "mppx";
import { keccak256, toBytes } from "viem";
import { generatePrivateKey } from "viem/accounts";
import { Account, Actions, KeyAuthorizationManager, WebCryptoP256 } from "viem/tempo";

import {
  atOnce,
  cent,
  expectCharges,
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectReplay,
  expectResult,
  psql,
  randomJob,
  retrying,
  secondsFromNow,
  settlementOf,
  useStack,
  waitFor,
  wrap,
} from "./harness/index.ts";
import { answer, byEvm, challengesOf, expectMppProblem, mppx } from "./harness/mpp.ts";
import { startTempo } from "./harness/tempo.ts";

const tempo = await startTempo();
const stack = await useStack({
  config: { payment: { tempo: tempo.config, settle_timeout: "4s" } },
  keys: { agent: { billing: "per_call" }, other: { billing: "per_call" } },
});
beforeEach(() => tempo.tap.reset());
after(() => tempo.stop());
const { http } = stack;

const quote = () => http.exec({});
const paying = async ({ payer }) => http.with(await answer(await quote(), payer));
const amountsOf = async (wallet) => (await wallet.charges()).map(({ amount }) => amount);

async function evmWallet(cents?: number) {
  const wallet = await stack.wallet(cents);
  return Object.assign(wallet, { payer: byEvm(wallet.account) });
}

const rails = {
  evm: { newWallet: evmWallet, tap: stack.taps.chain, chainId: 84532 },
  tempo: { newWallet: tempo.wallet, tap: tempo.tap, chainId: 42431 },
};

for (const [method, { newWallet, tap, chainId }] of Object.entries(rails)) {
  describe(method, () => {
    test("mppx moves exactly the price, and gets a Payment-Receipt", async () => {
      const [wallet, request] = [await newWallet(), randomJob()];

      const reply = await mppx(http, wallet.payer).exec(request);

      expectResult(reply, { paymentProtocol: "mpp", charged: true, replayed: false });
      const [{ transaction }] = await wallet.charges();
      assert.deepEqual(await amountsOf(wallet), [cent]);
      const receipt = Receipt.deserialize(reply.headers.get("payment-receipt") ?? "");
      expectFields(receipt, { status: "success", method, reference: transaction, chainId });
      assert.equal(reply.headers.get("cache-control"), "private, no-store");
      await stack.verify(request, reply);
      assert.match(JSON.stringify(await settlementOf(stack, reply)), new RegExp(transaction));
    });

    test("with its chain down it is 503, and nothing runs", async () => {
      const wallet = await newWallet();
      const client = await paying(wallet);
      tap.drop("before", "*");
      expectProblem(await client.exec(randomJob()), 503, "settlement_unavailable");
      await expectNothingHappened(stack, wallet);
    });

    test("an answer to a cheaper challenge is refused", async () => {
      const wallet = await newWallet();
      const dearer = { tool: { name: "hash_generate", args: { input: "a" } }, dryRun: false };
      expectMppProblem(await (await paying(wallet)).post("/exec/tool", dearer), "payment-insufficient");
      await expectNothingHappened(stack, wallet);
    });
  });
}

test("on Tempo the money moves before the job runs", async () => {
  const wallet = await tempo.wallet();
  const trap = stack.taps.executor.hold("before", "RunJob");
  const reply = mppx(http, wallet.payer).exec({ command: "true", timeout_ms: 60_000 });
  await trap.reached();
  assert.deepEqual(await amountsOf(wallet), [cent]);
  trap.lift();
  expectResult(await reply);
});

const passkey = () =>
  Account.fromHeadlessWebAuthn(generatePrivateKey(), { rpId: "wallet.example", origin: "https://wallet.example" });

test("on Tempo, passkeys and P-256 keys pay", async () => {
  const inBrowser = Account.fromWebCryptoP256(await WebCryptoP256.createKeyPair());
  for (const account of [passkey(), Account.fromP256(generatePrivateKey()), inBrowser]) {
    const [wallet, request] = [await tempo.walletOf(account), randomJob()];
    const client = await paying(wallet);
    const reply = await retrying(() => client.exec(request));
    expectResult(reply);
    assert.equal((await stack.verify(request, reply)).payment.payer, account.address);
    assert.deepEqual(await amountsOf(wallet), [cent]);
  }
});

/** An access key that brings its authorization along until the chain has it, as in Tempo's wallet. */
async function accessKeyOf(account, { signer = account } = {}) {
  const keyAuthorizationManager = KeyAuthorizationManager.memory();
  const key = Account.fromP256(generatePrivateKey(), { access: account, keyAuthorizationManager });
  const authorization = await signer.signKeyAuthorization(key, { chainId: 42431n, expiry: Number(secondsFromNow(3600)) });
  const place = { address: account.address, accessKey: key.accessKeyAddress, chainId: 42431 };
  await keyAuthorizationManager.set(place, authorization);
  return { key, payer: tempo.payerOf(key) };
}

const mined = async (sent) => {
  const hash = await sent;
  const receipt = await waitFor("a receipt", () => tempo.client.getTransactionReceipt({ hash }).catch(() => false));
  assert.equal(receipt.status, "success");
};
const { pathUsd, feeToken } = tempo.tokens;
const expectKeyRefused = ({ json }, detail) => expectFields(json, { status: 402, error: "access_key_refused", detail });

test("an access key pays for its account, from its first use until it is revoked", async () => {
  const account = passkey();
  const [wallet, access, request] = [await tempo.walletOf(account), await accessKeyOf(account), randomJob()];
  // Both bring the authorization, which revoking the key must also end.
  const [first, spare] = [await paying(access), await paying(access)];
  const reply = await retrying(() => first.exec(request));
  assert.equal((await stack.verify(request, reply)).payment.payer, account.address);
  const second = await paying(access);
  expectResult(await retrying(() => second.exec(randomJob())));

  await mined(Actions.accessKey.revoke(tempo.client, { account, accessKey: access.key, feeToken }));

  expectKeyRefused(await spare.exec(randomJob()), /revoked/);
  expectResult(await retrying(() => first.exec(request)), { jobId: reply.json.jobId, replayed: true });
  assert.deepEqual(await amountsOf(wallet), [cent, cent]);
});

test("a stranger's key that names an account does not get that account's result", async () => {
  const account = passkey();
  const [wallet, request, keyed] = [await tempo.walletOf(account), randomJob(), { "Idempotency-Key": "order-1" }];
  const owner = (await paying(wallet)).with(keyed);
  expectResult(await retrying(() => owner.exec(request)));

  const unauthorized = { payer: tempo.payerOf(Account.fromP256(generatePrivateKey(), { access: account })) };
  for (const stranger of [unauthorized, await accessKeyOf(account, { signer: passkey() })]) {
    expectKeyRefused(await (await paying(stranger)).with(keyed).exec(request), /is not one of/);
  }
  // Nor does a key of its own, which may be allowed to spend nothing.
  expectProblem(await (await paying(await accessKeyOf(account))).with(keyed).exec(request), 409, "conflict");
});

test("an access key that is past its spending limit is told so, and nothing runs", async () => {
  const account = passkey();
  const wallet = await tempo.walletOf(account);
  const accessKey = Account.fromSecp256k1(generatePrivateKey(), { access: account });
  const limits = [{ token: pathUsd, limit: cent - 1n }, { token: feeToken, limit: 1000n * cent }];
  // anvil's estimate leaves the limits out.
  const terms = { expiry: Number(secondsFromNow(3600)), limits, gas: 5_000_000n };
  await mined(Actions.accessKey.authorize(tempo.client, { account, accessKey, feeToken, ...terms }));
  const [client, request] = [await paying({ payer: tempo.payerOf(accessKey) }), randomJob()];

  expectKeyRefused(await retrying(() => client.exec(request)), /spending limit/);

  assert.equal(stack.runs, 0);
  assert.deepEqual(await amountsOf(wallet), []);
});

test("a challenge is bound to its request's body, and the receipt names the challenge", async () => {
  const [wallet, request] = [await evmWallet(), randomJob()];
  const offer = await http.exec(request);
  const digest = `sha-256=:${createHash("sha256").update(JSON.stringify(request)).digest("base64")}:`;
  assert.deepEqual(challengesOf(offer).map((challenge) => challenge.digest), [digest, digest]);
  const client = http.with(await answer(offer, wallet.payer));

  expectMppProblem(await client.exec(randomJob()), "invalid-challenge");
  await expectNothingHappened(stack, wallet);

  const first = await retrying(() => client.exec(request));
  const receipt = Receipt.deserialize(first.headers.get("payment-receipt") ?? "");
  expectFields(receipt, { challengeId: challengesOf(offer)[0].id });
  // Once it is charged, a 402 would have the client pay again.
  expectReplay(await client.exec(JSON.stringify(request, null, 2)), first);
  await expectCharges(wallet, 1);
});

/** Signs as the specification says, which is how mppx did before 0.13. */
async function answerBySpecification(wallet, challenge, terms = {}) {
  const nonce = keccak256(toBytes(challenge.id + challenge.realm));
  const { authorization, signature } = await wallet.sign({ nonce, ...terms });
  const fields = Object.entries(authorization).map(([name, value]) => [name, String(value)]);
  const payload = { type: "authorization", signature, ...Object.fromEntries(fields) };
  const headers = { Authorization: Credential.serialize({ challenge, payload }) };
  return { authorization, signature, headers };
}

test("either form of nonce pays, and one challenge buys one job", async () => {
  const [wallet, request, offer] = [await evmWallet(), randomJob(), await quote()];
  const older = await answerBySpecification(wallet, challengesOf(offer)[0]);
  const first = await http.with(older).exec(request);
  expectResult(first, { paymentProtocol: "mpp" });

  const newer = http.with(await answer(offer, wallet.payer));
  expectProblem(await newer.exec(randomJob()), 409, "conflict");
  expectReplay(await newer.exec(request), first);
  // All of this is on the chain, for anyone to copy.
  const copied = wrap(older, { version: 2, chainId: stack.chain.id, asset: stack.chain.usdc });
  expectProblem(await http.with(copied).exec(request), 409, "conflict");
  await expectCharges(wallet, 1);
});

test("each refusal has MPP's problem type", async () => {
  const [wallet, offer] = [await evmWallet(), await quote()];
  expectMppProblem(offer, "payment-required");
  const [challenge] = challengesOf(offer);
  const send = async (changes, terms = {}) =>
    http.with(await answerBySpecification(wallet, { ...challenge, ...changes }, terms)).exec(randomJob());

  const garbled = await http.with({ Authorization: "Payment e30" }).exec(randomJob());
  expectMppProblem(garbled, "malformed-credential");
  expectMppProblem(await send({ expires: "2099-01-01T00:00:00Z" }), "invalid-challenge");
  expectMppProblem(await send({}, { nonce: keccak256("0x") }), "verification-failed");
  expectMppProblem(await send({}, { signedForChainId: 1 }), "verification-failed");
  expectMppProblem(await send({}, { value: 1n }), "payment-insufficient");
  expectMppProblem(await send({}, { validBefore: secondsFromNow(20) }), "payment-expired");
  const unsupported = await send({ method: "lightning" });
  expectProblem(unsupported, 400, "invalid_payment", /evm, tempo/);
  assert.match(String(unsupported.json.type), /method-unsupported$/);
  await expectNothingHappened(stack, wallet);
});

test("a challenge that was issued to a key is good only with that key", async () => {
  const wallet = await evmWallet();
  const keyed = http.with({ Authorization: `Bearer ${stack.keys.agent}` });
  const credential = await answer(await keyed.exec({}), wallet.payer);
  assert.deepEqual(Object.keys(credential), ["Payment-Authorization"]);

  // An older client puts it in place of the key.
  const overwritten = http.with({ Authorization: credential["Payment-Authorization"] });
  expectProblem(await overwritten.exec(randomJob()), 401, "api_key_required");
  const swapped = overwritten.with({ "X-API-Key": stack.keys.other });
  expectProblem(await swapped.exec(randomJob()), 401, "api_key_required");
  await expectNothingHappened(stack, wallet);

  expectResult(await overwritten.with({ "X-API-Key": stack.keys.agent }).exec(randomJob()));
  const bearer = { Authorization: `Bearer ${stack.keys.agent}` };
  expectResult(await mppx(http, wallet.payer).with(bearer).exec(randomJob()), { charged: true });
  await expectCharges(wallet, 1, 1);
});

test("a challenge outlives a restart, and once expired it still replays but buys nothing", async () => {
  const [wallet, request, offer] = [await evmWallet(), randomJob(), await quote()];
  await stack.kill("payment");
  await stack.ready();
  const early = http.with(await answer(offer, wallet.payer));
  expectResult(await retrying(() => early.exec(randomJob())));

  // As any replica could issue them, only with seconds to live.
  const query = "SELECT secret FROM payment.challenge_secret";
  const secretKey = await psql(stack.about.databaseUrl, query);
  const expires = new Date(Date.now() + 8000).toISOString();
  const { realm, method, intent, request: asked } = challengesOf(offer)[0];
  const [spent, unspent] = await atOnce(2, async (index) => {
    const terms = { realm, method, intent, request: asked, expires, meta: { n: `${index}` } };
    return http.with(await answerBySpecification(wallet, Challenge.from({ ...terms, secretKey })));
  });
  const first = await retrying(() => spent.exec(request));
  expectResult(first);
  await waitFor("the challenges to expire", () => Date.now() > Date.parse(expires));

  expectReplay(await spent.exec(request), first);
  expectMppProblem(await unspent.exec(randomJob()), "payment-expired");
  await expectCharges(wallet, 1, 1);
});

// Last, since it leaves Tempo's clock ahead.
test("a Tempo transaction that is never mined is 503 until it expires, and then 402", async () => {
  const [wallet, request] = [await tempo.wallet(), randomJob()];
  const client = await paying(wallet);
  tempo.tap.drop("before", "eth_sendRawTransaction");
  expectProblem(await client.exec(request), 503, "settlement_unknown");

  await tempo.node.increaseTime({ seconds: 60 });
  await tempo.node.mine({ blocks: 1 });

  expectMppProblem(await retrying(() => client.exec(request)), "payment-expired");
  assert.equal(stack.runs, 0);
  assert.deepEqual(await amountsOf(wallet), []);
});
