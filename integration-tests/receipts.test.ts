// Nobody has to trust us: receipts are checked by code that shares nothing with the product.

import assert from "node:assert/strict";
import { createHash, generateKeyPairSync } from "node:crypto";
import { test } from "node:test";

import {
  expectFields,
  expectProblem,
  expectResult,
  openCheckpoint,
  proofHashOf,
  proveEntry,
  settlementOf,
  useStack,
  verifyDigests,
  verifyProof,
  waitFor,
} from "./harness/index.ts";

const stack = await useStack();
const { about, http, taps } = stack;

// Its keys sort differently by bytes and by UTF-16, and its numbers have a shorter form.
const sent = String.raw`{"command": "echo private-é; exit 3", "agentId": "private-label",
  "env": {"TOKEN": "private-value"}, "\ufb33": 1.50, "\ud83d\ude02": 1E30}`;
const request = JSON.parse(sent);

async function buy() {
  const wallet = await stack.wallet();
  const payment = await wallet.sign();
  const reply = await http.with(payment).exec(sent);
  expectResult(reply);
  return { wallet, payment, reply };
}

/** A sound verifier key with the log's name, which is not the log's key. */
function anotherLogKey() {
  const [name] = about.logKey.split("+");
  const { x } = generateKeyPairSync("ed25519").publicKey.export({ format: "jwk" });
  const key = Buffer.concat([Buffer.of(1), Buffer.from(x, "base64url")]);
  const id = createHash("sha256").update(`${name}\n`).update(key).digest("hex").slice(0, 8);
  return `${name}+${id}+${key.toString("base64")}`;
}

test("a receipt says what ran, where and for what payment, and holds nothing private", async () => {
  const { wallet, payment, reply } = await buy();

  const receipt = await proveEntry(http, about.logKey, reply.json.proofHash);

  verifyDigests(receipt, "exec", request, reply.json);
  expectFields(receipt, { v: 1, kind: "job", operation: "exec", time: /^\d{4}-.*Z$/ });
  expectFields(receipt, { launcher: "namespaces", image: /^sha256:[0-9a-f]{64}$/, network: false });
  expectFields(receipt.outcome, { exitCode: 3, limitExceeded: null });
  const payer = new RegExp(wallet.address, "i");
  expectFields(receipt.payment, { protocol: "x402", amount: "10000", payer });
  const text = JSON.stringify(receipt);
  for (const secret of ["private-", payment.signature.slice(2), reply.json.proofSalt.slice(2)]) {
    assert.ok(!text.includes(secret), secret);
  }
});

test("a changed request, reply, entry, path, checkpoint or key does not verify", async () => {
  await buy();
  const { json: reply } = (await buy()).reply;
  const proof = (await http.get(`/proofs/${reply.proofHash}`)).json;
  const receipt = verifyProof(reply.proofHash, proof, about.logKey);
  const edited = (field, from, to) => () =>
    verifyProof(
      reply.proofHash,
      { ...proof, [field]: proof[field].replace(from, to) },
      about.logKey,
    );

  assert.throws(() => verifyDigests(receipt, "exec", { ...request, a: 1 }, reply), /request/);
  assert.throws(() => verifyDigests(receipt, "exec", request, { ...reply, stdout: "" }), /reply/);
  assert.throws(edited("receipt", `"exitCode":3`, `"exitCode":0`), /another hash/);
  assert.throws(edited("tlogProof", /^\S{43}=$/m, `${"A".repeat(43)}=`), /lead to the root/);
  assert.throws(edited("tlogProof", /^\d+$/m, "$&0"), /signature is bad/);
  assert.throws(() => verifyProof(reply.proofHash, proof, anotherLogKey()), /no signature/);
});

test("`tollbox verify` agrees, and refuses a changed reply or another key", async () => {
  const { reply } = await buy();
  const verify = (replyText, ...flags) => {
    const files = {
      request: stack.file("sent.json", sent),
      reply: stack.file("got.json", replyText),
    };
    return stack.cli("verify", "--request", files.request, "--reply", files.reply, ...flags);
  };

  expectFields(await verify(reply.text), { exitCode: 0, stdout: /match the receipt's digests/ });
  expectFields(await stack.cli("verify", reply.json.proofHash), { exitCode: 0 });
  for (const refused of [
    await verify(reply.text.replace("private-é", "private-e")),
    await verify(reply.text, "--log-key", anotherLogKey()),
  ]) {
    assert.notEqual(refused.exitCode, 0);
    assert.doesNotMatch(refused.stdout, /Verified/);
  }
});

test("a settlement reaches the log once, though the ledger's answers are lost", async () => {
  const lost = taps.ledger.drop("after", "AppendSettlement");
  const { wallet, reply } = await buy();
  const mine = ({ request }) => request.includes(reply.json.jobId);
  await waitFor("a second try", () => lost.caught.filter(mine).length >= 2);
  lost.lift();

  const entry = await settlementOf(stack, reply);

  const [{ transaction }] = await wallet.charges();
  expectFields(entry, { jobIds: [reply.json.jobId], reference: transaction });
  expectFields(entry.payment, { protocol: "x402", amount: "10000" });
  await proveEntry(http, about.logKey, proofHashOf(entry));
  const copies = (await stack.entries()).filter(({ reference }) => reference === transaction);
  assert.equal(copies.length, 1);
});

test("/log/checkpoint is signed, and covers every entry so far", async () => {
  await buy();
  const entries = await stack.entries();
  const { size } = openCheckpoint((await http.get("/log/checkpoint")).text, about.logKey);
  assert.ok(size >= entries.length);
  for (const entry of entries) await proveEntry(http, about.logKey, proofHashOf(entry));
});

test("an unknown proofHash is 404, and a malformed one 400", async () => {
  expectProblem(await http.get(`/proofs/0x${"0".repeat(64)}`), 404, "not_found");
  expectProblem(await http.get("/proofs/0x1234"), 400, "invalid_request", /proofHash/);
});
