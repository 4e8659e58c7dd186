// A wallet gets its credit, sessions and snapshots back, with the unmodified @x402/extensions.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import {
  createSIWxClientExtension,
  createSIWxPayload,
  encodeSIWxHeader,
  wrapFetchWithSIWx,
} from "@x402/extensions/sign-in-with-x";
import { wrapFetchWithPayment, x402Client } from "@x402/fetch";
import { generatePrivateKey } from "viem/accounts";
import { Account } from "viem/tempo";

import { atOnce, expectCharges, expectFields, expectProblem, expectResult, psql, randomJob, useStack } from "./harness/index.ts";
import { ok, Session } from "./harness/sessions.ts";
import { SmartAccount } from "./harness/smart-account.ts";
import { decodeHeader } from "./harness/x402.ts";

const stack = await useStack();
const { http } = stack;

const holder = (key) => http.with({ "X-API-Key": key });
const trySignIn = (signer, client = http) => client.through((inner) => wrapFetchWithSIWx(inner, signer)).post("/sign-in");

async function signIn(signer, client = http) {
  const found = ok(await trySignIn(signer, client));
  for (const { apiKey } of found.accounts) stack.secrets.add(apiKey);
  return found;
}

async function buyCredit(wallet, amount, idempotencyKey = randomUUID()) {
  const buyer = await wallet.stockClient(http.with({ "Idempotency-Key": idempotencyKey }));
  return ok(await buyer.post("/credits", { amount }));
}

/** Signs a challenge of this server's, with changes, as if it came from `from`. */
async function proofBy(signer, changes = {}, from = stack.about.gatewayUrl) {
  const challenge = await http.post("/sign-in");
  const { info, supportedChains } = decodeHeader(challenge.headers.get("payment-required")).extensions["sign-in-with-x"];
  return createSIWxPayload({ ...info, ...supportedChains[0], ...changes }, signer, from);
}

const send = (proof) => http.with({ "SIGN-IN-WITH-X": encodeSIWxHeader(proof) }).post("/sign-in");

test("a wallet that has lost its key gets its credit, its paused session and its snapshot back", async () => {
  const [wallet, purchase] = [await stack.wallet(), randomUUID()];
  const lost = await buyCredit(wallet, "0.50", purchase);
  const session = await Session.start(stack, holder(lost.apiKey));
  await session.run("echo kept > note");
  const { snapshotId } = ok(await session.post("/snapshots"));
  await session.pause();
  // A replay gives the account a second key.
  const alsoLost = await buyCredit(wallet, "0.50", purchase);

  const { accounts, sessions, snapshots } = await signIn(wallet.account, holder("tb_forgotten"));

  assert.deepEqual([accounts.length, sessions.length, snapshots.length], [1, 1, 1]);
  expectFields(accounts[0], { accountId: lost.jobId, balance: "0.43" });
  expectFields(sessions[0], { sessionId: session.id, state: "paused" });
  const client = holder(accounts[0].apiKey);
  ok(await client.post(`/sessions/${session.id}/resume`));
  const found = new Session(stack, client, session.id, sessions[0].sessionToken);
  assert.equal(await found.run("cat note"), "kept\n");
  ok(await client.get(`/snapshots/${snapshotId}`));
  await expectCharges(wallet, 50);

  for (const { apiKey } of [lost, alsoLost]) expectProblem(await holder(apiKey).get("/account"), 401, "invalid_api_key");
  assert.equal((await session.as(http).send("GET")).status, 404);
  expectFields(await buyCredit(wallet, "0.50", purchase), { replayed: true, apiKey: undefined });
  await found.stop();
});

test("a wallet that paid call by call gets its session, and an ended one's snapshot", async () => {
  const wallet = await stack.wallet();
  const session = await Session.start(stack, await wallet.stockClient(http));
  const { snapshotId } = ok(await session.post("/snapshots"));

  const { accounts, sessions } = await signIn(wallet.account);
  assert.deepEqual(accounts, []);
  await new Session(stack, http, session.id, sessions[0].sessionToken).stop();
  const later = await signIn(wallet.account);

  assert.deepEqual(later.sessions, []);
  const read = (token) => http.with({ "X-Session-Token": token }).get(`/snapshots/${snapshotId}`);
  ok(await read(later.snapshots[0].sessionToken));
  assert.equal((await read(sessions[0].sessionToken)).status, 404);
});

test("another wallet, a replayed message and one for another host get nothing", async () => {
  const [wallet, other] = [await stack.wallet(), await stack.wallet()];
  await buyCredit(wallet, "0.10");
  const proof = await proofBy(wallet.account);
  const [first, ...replays] = (await atOnce(4, () => send(proof))).toSorted((a, b) => a.status - b.status);
  for (const replay of replays) expectProblem(replay, 401, "invalid_sign_in", /has been used/);

  assert.deepEqual(await signIn(other.account), { wallet: other.address, accounts: [], sessions: [], snapshots: [] });
  const elsewhere = { domain: "shop.example", uri: "https://shop.example/sign-in" };
  const abroad = await proofBy(wallet.account, elsewhere, elsewhere.uri);
  for (const [forged, detail] of [
    [{ ...(await proofBy(other.account)), address: wallet.address }, /signature is not/],
    [abroad, /domain/],
    [{ ...abroad, domain: proof.domain, uri: proof.uri }, /signature is not/],
    [await proofBy(wallet.account, { nonce: "0".repeat(64) }), /nonce/],
    [await proofBy(wallet.account, { chainId: "eip155:1" }), /eip155:84532/],
    [{}, /must be a JSON object/],
  ]) {
    expectProblem(await send(forged), 401, "invalid_sign_in", detail);
  }
  // None of them replaced the key either.
  expectResult(await holder(ok(first).accounts[0].apiKey).exec(randomJob()));
});

test("a paying client with the extension signs in, and one without it pays nothing", async () => {
  const wallet = await stack.wallet();
  await buyCredit(wallet, "0.02");
  await buyCredit(wallet, "0.03");
  const payer = new x402Client().registerExtension(createSIWxClientExtension({ signers: [wallet.account] }));

  const { accounts } = ok(await http.through((inner) => wrapFetchWithPayment(inner, payer)).post("/sign-in"));

  assert.deepEqual(accounts.map(({ balance }) => balance), ["0.03", "0.02"]);
  expectFields((await (await wallet.stockClient(http)).post("/sign-in")).json, { status: 402, code: "sign_in_required" });
  await expectCharges(wallet, 2, 3);
});

test("smart wallets and passkeys sign in", async () => {
  const wallet = await SmartAccount.deploy(stack, 10);
  const { accountId } = ok(await http.post("/allowances", await wallet.application(await wallet.delegate(5))));
  expectFields((await signIn(wallet)).accounts[0], { accountId, dailyLimit: "0.05" });

  const passkey = Account.fromHeadlessWebAuthn(generatePrivateKey(), { rpId: "a.example", origin: "https://a.example" });
  assert.equal((await signIn(passkey)).wallet, passkey.address);
});

test("a wallet whose key was revoked gets its credit and that key's snapshot", async () => {
  const wallet = await stack.wallet();
  const leaked = await buyCredit(wallet, "0.10");
  const session = await Session.start(stack, holder(leaked.apiKey));
  const { snapshotId } = ok(await session.post("/snapshots"));
  const id = await psql(stack.about.databaseUrl, `SELECT id FROM iam.keys WHERE account_id = '${leaked.jobId}'`);
  assert.equal((await stack.cli("keys", "revoke", id)).exitCode, 0);

  const { accounts, sessions } = await signIn(wallet.account);

  assert.deepEqual(sessions, []);
  ok(await holder(accounts[0].apiKey).get(`/snapshots/${snapshotId}`));
});

test("signing in sheds neither a key's policy nor a block", async () => {
  const [wallet, purchase] = [await stack.wallet(), randomUUID()];
  const { jobId } = await buyCredit(wallet, "0.10", purchase);
  const policy = stack.file("deny.yaml", { version: "1", default: "deny", tools: {} });
  const name = `wallet:${wallet.address.toLowerCase()}`;
  const made = await stack.cli("keys", "create", name, "--billing", "account", "--account", jobId, "--policy", policy);
  assert.equal(made.exitCode, 0, made.stderr);
  // A newer key with no policy.
  await buyCredit(wallet, "0.10", purchase);

  const { accounts } = await signIn(wallet.account);
  expectProblem(await holder(accounts[0].apiKey).exec(randomJob()), 403, "denied");

  assert.equal((await stack.cli("block", wallet.address)).exitCode, 0);
  expectProblem(await trySignIn(wallet.account), 403, "payer_blocked");
});
