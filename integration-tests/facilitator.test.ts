// A Tollbox in selling mode with no gas key, and the official facilitator on loopback.

import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";

import { startAnvil } from "./harness/anvil.ts";
import { Chain } from "./harness/chain.ts";
import { cdpDoor, Facilitator } from "./harness/facilitator.ts";
import {
  atOnce,
  expectCharges,
  expectNothingHappened,
  expectProblem,
  expectResult,
  PausedJob,
  programFolder,
  randomJob,
  retrying,
  Stack,
  stranger,
  Wallet,
} from "./harness/index.ts";
import { byEvm, mppx } from "./harness/mpp.ts";

const built = join(programFolder, "../share/chain");
const anvil = await startAnvil("--chain-id=84532", `--load-state=${built}/state.json`);
const description = JSON.parse(readFileSync(`${built}/chain.json`, "utf8"));
const chain = new Chain({ ...description, rpcUrl: anvil.url, payTo: stranger() });
const facilitator = await new Facilitator(anvil.url).start();

const edwards = generateKeyPairSync("ed25519");
const { d, x } = edwards.privateKey.export({ format: "jwk" });
const halves = [d, x].map((half) => Buffer.from(half, "base64url"));
process.env.TEST_EDWARDS_KEY = Buffer.concat(halves).toString("base64");
const usualDoor = cdpDoor("key-1", edwards.publicKey);
facilitator.door = usualDoor;

const selling = (credentials) => ({
  gateway: { public_url: "https://tollbox.example" },
  // PausedJob cannot see into gVisor, which is the default when selling.
  executor: { require_cgroups: false, launcher: "namespaces" },
  payment: {
    pay_to: chain.payTo,
    network: "base-sepolia",
    rpc_url: anvil.url,
    settle_timeout: "3s",
    facilitator: { url: facilitator.url, ...credentials },
  },
});
const stack = await Stack.start({
  config: selling({ key_id: "key-1", key_secret_env: "TEST_EDWARDS_KEY" }),
});
const { http } = stack;

beforeEach(async () => {
  Object.assign(facilitator, { door: usualDoor, lying: false }).reset();
  await stack.reset();
});
after(async () => {
  await stack.close().finally(() => {
    facilitator.close();
    return anvil.stop();
  });
});

async function newWallet(): Promise<Wallet> {
  const wallet = new Wallet(chain);
  await wallet.fund(100);
  return wallet;
}

test("it settles for every stock client, and no gas key is made", async () => {
  const wallet = await newWallet();
  const clients = [wallet.stockClient(http), wallet.stockClientV1(http), mppx(http, byEvm(wallet.account))];

  for (const client of await Promise.all(clients)) {
    const request = randomJob();
    expectResult(await retrying(() => client.exec(request)), { charged: true });
  }

  await expectCharges(wallet, 1, 1, 1);
  assert.equal(facilitator.count("/settle"), 3);
  assert.match(stack.output, /selling mode/);
  assert.doesNotMatch(stack.output, /Gas wallet/);
  assert.ok(!existsSync(join(stack.dataFolder, "keys/gas.key")));
});

test("one payment sent 16 times at once is run once and settled once", async () => {
  const wallet = await newWallet();
  const [paying, request] = [http.with(await wallet.sign()), randomJob()];
  for (const reply of await atOnce(16, () => retrying(() => paying.exec(request)))) {
    expectResult(reply);
  }
  assert.deepEqual([stack.runs, facilitator.count("/settle")], [1, 1]);
  await expectCharges(wallet, 1);
});

test("if it is down, or stops knowing us, it is 503 before anything runs", async () => {
  const wallet = await newWallet();
  const paying = http.with(await wallet.sign());
  const outage = facilitator.drop("before", "*");
  expectProblem(await paying.exec(randomJob()), 503, "settlement_unavailable");
  outage.lift();
  facilitator.door = () => false;
  expectProblem(await paying.exec(randomJob()), 503, "settlement_unavailable");
  await expectNothingHappened(stack, wallet);
});

test("if its reply is lost, the chain still shows the payment", async () => {
  const wallet = await newWallet();
  const [paying, request] = [http.with(await wallet.sign()), randomJob()];
  facilitator.drop("after", "/settle");
  expectResult(await retrying(() => paying.exec(request)));
  await expectCharges(wallet, 1);
});

test("its word alone delivers nothing", async () => {
  const wallet = await newWallet();
  const [client, request] = [await wallet.stockClient(http), randomJob()];
  facilitator.lying = true;
  expectProblem(await client.exec(request), 503, "settlement_unknown");

  facilitator.lying = false;
  expectResult(await retrying(() => client.exec(request)));
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("a wallet that is emptied during the job gets 402, and the result after a refill", async () => {
  const [wallet, job] = [await newWallet(), new PausedJob()];
  const paying = http.with(await wallet.sign());
  const reply = retrying(() => paying.exec(job.request));
  await job.running();
  await wallet.empty();
  expectProblem(await job.finish(reply), 402, "payment_refused");

  await wallet.fund(1);
  expectResult(await retrying(() => paying.exec(job.request)), { replayed: true });
  await expectCharges(wallet, 1);
});

test("a P-256 key or a fixed token lets us in too, and a wrong one stops the start", async () => {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const pem = privateKey.export({ format: "pem", type: "sec1" });
  const byKey = { key_id: "key-2", key_secret_file: stack.file("p256.pem", pem) };
  const byToken = { token_file: stack.file("token", "sesame\n") };
  const start = async (credentials) => (await Stack.start({ config: selling(credentials) })).close();

  facilitator.door = cdpDoor("key-2", publicKey);
  await start(byKey);
  await assert.rejects(start(byToken), /facilitator answers 401/);
  facilitator.door = ({ headers }) => headers.authorization === "Bearer sesame";
  await start(byToken);
  assert.equal(facilitator.count("/supported"), 3);
});
