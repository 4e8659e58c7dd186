// Payers that are contracts (EIP-1271): MetaMask's smart accounts, on x402 and MPP.

import assert from "node:assert/strict";
import { test } from "node:test";

import { createPublicClient, createWalletClient, http as rpc, serializeErc6492Signature } from "viem";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";
import { baseSepolia } from "viem/chains";

import {
  expectCharges,
  expectNothingHappened,
  expectProblem,
  expectReplay,
  expectResult,
  randomJob,
  useStack,
} from "./harness/index.ts";
import { byEvm, mppx } from "./harness/mpp.ts";

process.env.DO_NOT_TRACK = "1";
const { Implementation, toMetaMaskSmartAccount } = await import("@metamask/smart-accounts-kit");

const stack = await useStack();
const { http, about } = stack;
const node = { chain: baseSepolia, transport: rpc(about.rpcUrl), pollingInterval: 50 };
const client = createPublicClient(node);
const deployer = createWalletClient({ ...node, account: privateKeyToAccount(about.payerKey) });

/** With two owners both sign, so its signatures are 130 bytes long. */
async function smartWallet({ owners = 1, deployed = true } = {}) {
  const keys = Array.from({ length: owners }, () => privateKeyToAccount(generatePrivateKey()));
  keys.sort((a, b) => (BigInt(a.address) < BigInt(b.address) ? -1 : 1));
  const kind =
    owners === 1
      ? {
          implementation: Implementation.Hybrid,
          deployParams: [keys[0].address, [], [], []],
          signer: { account: keys[0] },
        }
      : {
          implementation: Implementation.MultiSig,
          deployParams: [keys.map(({ address }) => address), BigInt(owners)],
          signer: keys.map((account) => ({ account })),
        };
  const environment = about.delegation;
  const account = await toMetaMaskSmartAccount({ client, environment, deploySalt: "0x", ...kind });
  if (deployed) {
    const { factory: to, factoryData: data } = await account.getFactoryArgs();
    await client.waitForTransactionReceipt({ hash: await deployer.sendTransaction({ to, data }) });
  }
  const wallet = Object.assign(await stack.wallet(0), { account, address: account.address });
  await wallet.fund(100);
  return wallet;
}

for (const owners of [1, 2]) {
  test(`a wallet with ${owners} owner(s) pays by x402 and by MPP`, async () => {
    const wallet = await smartWallet({ owners });
    const byX402 = await (await wallet.stockClient(http)).exec(randomJob());
    expectResult(byX402, { paymentProtocol: "x402" });
    const byMpp = await mppx(http, byEvm(wallet.account)).exec(randomJob());
    expectResult(byMpp, { paymentProtocol: "mpp" });
    await expectCharges(wallet, 1, 1);
  });
}

test("a deployed wallet that still wraps its signatures in ERC-6492 pays, and replays", async () => {
  const wallet = await smartWallet({ owners: 2 });
  const { account } = wallet;
  const factory = { address: about.delegation.SimpleFactory, data: "0x1234" };
  const signTypedData = async (data) =>
    serializeErc6492Signature({ ...factory, signature: await account.signTypedData(data) });
  wallet.account = { ...account, signTypedData };

  expectResult(await (await wallet.stockClient(http)).exec(randomJob()), { charged: true });
  const [paying, request] = [http.with(await wallet.sign()), randomJob()];
  const first = await paying.exec(request);
  expectReplay(await paying.exec(request), first);
  await expectCharges(wallet, 1, 1);

  const forged = await wallet.sign({ from: (await smartWallet()).address });
  expectProblem(await http.with(forged).exec(request), 402, "payment_refused", /signature is not/);
});

test("a stranger's signature does not open the wallet's result", async () => {
  const [wallet, request] = [await smartWallet(), randomJob()];
  const payment = await wallet.sign();
  expectResult(await http.with(payment).exec(request));

  const forged = await (await stack.wallet(0)).sign(payment.authorization);

  expectProblem(await http.with(forged).exec(request), 402, "payment_refused", /signature/);
});

test("with the chain down a replay works, and a new payment is 503, not 402", async () => {
  const [wallet, request] = [await smartWallet(), randomJob()];
  const paying = http.with(await wallet.sign());
  const first = await paying.exec(request);
  stack.taps.chain.drop("before", "*");

  expectReplay(await paying.exec(request), first);
  expectProblem(await http.with(await wallet.sign()).exec(request), 503, "settlement_unavailable");
  assert.equal(stack.runs, 1);
});

test("a wallet that is not deployed is told so", async () => {
  const wallet = await smartWallet({ deployed: false });
  const reply = await http.with(await wallet.sign()).exec(randomJob());
  expectProblem(reply, 402, "payment_refused", /not deployed/);
  await expectNothingHappened(stack, wallet);
});

test("a wallet that would burn our gas is refused", async () => {
  const wallet = await stack.wallet();
  // Writes to memory at 1 MiB, which costs two million gas, and accepts any signature.
  const code = "0x5f6210000052631626ba7e60e01b5f5260205ff3";
  await client.request({ method: "anvil_setCode", params: [wallet.address, code] });
  const byAnyone = await (await stack.wallet(0)).sign({ from: wallet.address });

  expectProblem(await http.with(byAnyone).exec(randomJob()), 402, "payment_refused", /gas/);
  await expectNothingHappened(stack, wallet);
  // Signed by its key, it passes for a plain account until it is settled.
  expectProblem(await http.with(await wallet.sign()).exec(randomJob()), 402, "payment_refused");
  await expectCharges(wallet);
});
