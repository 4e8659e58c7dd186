// The token refuses a payment that looked sound. The refusal names the true cause, and who is at fault.

import assert from "node:assert/strict";
import { test } from "node:test";

import { createTestClient, http as rpc, parseAbi, parseEther, publicActions, walletActions } from "viem";

import { sql } from "./harness/books.ts";
import {
  decodeHeader,
  expectCharges,
  expectNothingHappened,
  expectProblem,
  expectResult,
  PausedJob,
  randomJob,
  retrying,
  secondsFromNow,
  useStack,
  waitFor,
  wrap,
} from "./harness/index.ts";

const stack = await useStack({ config: { payment: { settle_timeout: "500ms" } } });
const { http, chain } = stack;
const node = createTestClient({ mode: "anvil", transport: rpc(stack.about.rpcUrl), pollingInterval: 20 })
  .extend(publicActions)
  .extend(walletActions);
const abi = parseAbi([
  "function pauser() view returns (address)",
  "function pause()",
  "function unpause()",
  "function blacklister() view returns (address)",
  "function blacklist(address)",
  "function unBlacklist(address)",
]);

/** Calls the token as its issuer does, in that role. */
async function asIssuer(role, functionName, ...args) {
  const token = { address: chain.usdc, abi };
  const address = await node.readContract({ ...token, functionName: role });
  await node.setBalance({ address, value: parseEther("1") });
  await node.impersonateAccount({ address });
  const hash = await node.writeContract({ ...token, account: address, chain: null, functionName, args });
  await node.waitForTransactionReceipt({ hash });
}

function expectRefusal(reply, reason, detail) {
  expectProblem(reply, 402, "payment_refused", detail);
  assert.match(decodeHeader(reply.headers.get("payment-required")).error, reason);
}

test("a payment whose validAfter is this second is paid once the chain's clock has passed it", async () => {
  const wallet = await stack.wallet();
  const validAfter = secondsFromNow(1);
  const [paying, job] = [http.with(await wallet.sign({ validAfter })), randomJob()];
  await waitFor("that second", () => secondsFromNow(0) >= validAfter);

  expectResult(await retrying(() => paying.exec(job)), { charged: true });

  await expectCharges(wallet, 1);
});

test("on a chain whose clock is behind, validAfter is named", async (context) => {
  const wallet = await stack.wallet();
  const { timestamp } = await node.getBlock();
  await node.setNextBlockTimestamp({ timestamp: timestamp + 1n });
  context.after(async () => {
    await node.setNextBlockTimestamp({ timestamp: secondsFromNow(0) });
    await node.mine({ blocks: 1 });
  });
  await waitFor("our clock to pass it", () => secondsFromNow(0) > timestamp);

  const reply = await http.with(await wallet.sign({ validAfter: timestamp + 1n })).exec(randomJob());

  expectRefusal(reply, /valid_after/, /validAfter/);
  await expectNothingHappened(stack, wallet);
});

test("a wallet that the issuer has blocked is told so", async () => {
  const wallet = await stack.wallet();
  await asIssuer("blacklister", "blacklist", wallet.address);
  expectRefusal(await http.with(await wallet.sign()).exec(randomJob()), /blocked/, /blocked the paying wallet/);
  await expectNothingHappened(stack, wallet);
});

test("a key whose code refuses its signature is told so, and so is one whose signature is too long", async () => {
  const wallet = await stack.wallet();
  const signed = await wallet.sign();
  await node.setCode({ address: wallet.address, bytecode: "0x00" });
  expectRefusal(await http.with(signed).exec(randomJob()), /signature/, /has code/);

  const long = wrap({ ...signed, signature: `0x${"11".repeat(4097)}` }, { version: 2, chainId: chain.id, asset: chain.usdc });
  expectRefusal(await http.with(long).exec(randomJob()), /signature/, /longer than 4096 bytes/);
});

for (const [what, role, stop, go, args] of [
  ["paused it", "pauser", "pause", "unpause", []],
  ["blocked our address", "blacklister", "blacklist", "unBlacklist", [chain.payTo]],
]) {
  test(`if the issuer has ${what}, no payer is blamed, before a job or after it`, async () => {
    const [wallet, job] = [await stack.wallet(), new PausedJob()];
    const paying = http.with(await wallet.sign());
    const first = paying.exec(job.request);
    await job.running();
    await asIssuer(role, stop, ...args);

    expectProblem(await job.finish(first), 503, "settlement_unknown");
    const second = await http.with(await wallet.sign()).exec(randomJob());
    expectProblem(second, 503, "settlement_unavailable", new RegExp(what));
    assert.equal(await sql(stack, "SELECT count(payer_fault_at) FROM payment.payments"), "0");

    await asIssuer(role, go, ...args);
    expectResult(await retrying(() => paying.exec(job.request)), { charged: true, replayed: true });
    await expectCharges(wallet, 1);
  });
}
