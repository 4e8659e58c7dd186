// The ACP bridge, between a real stack and stand-ins for Virtuals' contract and hosted API.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";

import { keccak256, toHex } from "viem";
import { generatePrivateKey, privateKeyToAddress } from "viem/accounts";

import { Buyer } from "../bridges/acp/testing/buyer.ts";
import { HostedApi } from "../bridges/acp/testing/hosted-api.ts";
import {
  expectFields,
  PausedJob,
  randomJob,
  run,
  stranger,
  useStack,
  waitFor,
} from "./harness/index.ts";

const main = join(import.meta.dirname, "../bridges/acp/src/main.ts");
const [open, funded, completed, rejected] = [0, 1, 3, 4];
const price = 250_000n;

const stack = await useStack({ keys: { acp: { billing: "external", protocol: "acp" } } });
const { about, chain } = stack;
const sellerKey = generatePrivateKey();
const seller = privateKeyToAddress(sellerKey);
const buyer = new Buyer(about.rpcUrl, about.payerKey);
await buyer.deploy(about.usdc, seller);
const api = new HostedApi(about.chainId, seller);
after(() => api.close());

const config = {
  network: "base-sepolia",
  rpc_url: about.rpcUrl,
  contract: buyer.contract,
  marketplace_url: await api.start(),
  wallet_key_file: stack.file("seller.key", `\uFEFF${sellerKey}\r\n`),
  gateway_url: `${about.gatewayUrl}/`,
  api_key_file: "acp.key",
  offerings: { shell: { route: "/exec", price: 0.25 }, tool: { route: "/exec/tool", price: 0.25 } },
  poll_seconds: 0.2,
};

function configFile(changes) {
  // Nothing is quoted, as people write YAML.
  const lines = Object.entries({ ...config, ...changes }).map(
    ([key, value]) => `${key}: ${typeof value === "object" ? JSON.stringify(value) : value}`,
  );
  return stack.file("acp.yaml", lines.join("\r\n"));
}

let bridge;
let output = "";

function startBridge(changes = {}) {
  bridge = spawn("node", [main, configFile(changes)], { stdio: ["ignore", "ignore", "pipe"] });
  bridge.stderr.on("data", (text) => (output += text));
}

async function killBridge() {
  if (bridge?.kill("SIGKILL")) await once(bridge, "close");
  await waitFor("its stream to close", () => api.listeners === 0);
}

afterEach(async (context) => {
  await killBridge();
  if (!context.passed) console.error(output);
  for (const secret of [sellerKey.slice(2), stack.keys.acp]) assert.ok(!output.includes(secret));
  api.rooms.clear();
  output = "";
});

const requirement = (from, request) => ({
  from: from.toLowerCase(),
  contentType: "requirement",
  content: typeof request === "string" ? request : JSON.stringify(request),
});

async function order(request, offering = "shell", hook = undefined) {
  const id = await buyer.createJob(seller, offering, hook);
  const messages = [requirement(stranger(), randomJob()), requirement(buyer.address, request)];
  return { id, room: api.open(id, messages) };
}

async function fund(id) {
  await waitFor("the price", async () => (await buyer.job(id)).budget === price);
  await buyer.fund(id, price);
  api.announce(id, "job.funded");
}

const reaches = (id, status) =>
  waitFor(`status ${status}`, async () => (await buyer.job(id)).status === status);

async function expectDeliveredOnce({ id, room }, request, balanceBefore) {
  await reaches(id, completed);
  const [deliverable, ...others] = new Set(room.deliverables);
  assert.deepEqual(others, []);
  assert.equal(await buyer.deliverableHash(id), keccak256(toHex(deliverable)));
  const json = JSON.parse(deliverable);
  expectFields(json, { paymentProtocol: "acp", success: true });
  expectFields((await stack.verify(request, { json })).payment, { protocol: "acp", amount: "0" });
  assert.equal(stack.runs, 1);
  assert.equal(await chain.balanceOf(seller), balanceBefore + (price * 95n) / 100n);
}

test("a job is priced, run once it is funded, and delivered with its proofHash", async () => {
  const [request, before] = [randomJob(), await chain.balanceOf(seller)];
  // So seldom that only the stream can bring the news.
  startBridge({ poll_seconds: 3600 });
  await waitFor("the stream", () => api.listeners);
  const job = await order(request);
  await waitFor("the price", () => output.includes("priced"));
  assert.equal(stack.runs, 0);
  api.tokens.clear();

  await fund(job.id);

  await expectDeliveredOnce(job, request, before);
});

test("a job runs once, though the bridge dies during the run and again as it delivers", async () => {
  const [paused, before] = [new PausedJob(), await chain.balanceOf(seller)];
  const job = await order(paused.request);
  startBridge();
  await fund(job.id);
  await paused.running();
  await killBridge();

  api.stalling = true;
  startBridge();
  await paused.finish(waitFor("the deliverable", () => job.room.deliverables.length));
  await killBridge();
  assert.equal((await buyer.job(job.id)).status, funded);
  api.stalling = false;
  startBridge();

  await expectDeliveredOnce(job, paused.request, before);
  assert.equal(job.room.deliverables.length, 2);
});

test("a job waits out a fault in the gateway", async () => {
  const [request, before] = [randomJob(), await chain.balanceOf(seller)];
  const outage = stack.taps.executor.drop("before", "RunJob");
  const job = await order(request);
  startBridge();
  await fund(job.id);
  await waitFor("a failed try", () => output.includes("the gateway answers 503"));

  outage.lift();

  await expectDeliveredOnce(job, request, before);
});

test("a job that cannot be served is rejected before it is funded, with the reason", async () => {
  const cases = [
    [await order({ command: 7 }), /command/],
    [await order({}), /command/],
    [await order("echo hi"), /JSON/],
    [await order({ tool: { name: "bash" } }, "tool"), /bash/],
    [await order(randomJob(), "constructor"), /offerings are shell/],
    [await order(randomJob(), "shell", stranger()), /no hook/],
  ];
  startBridge();

  for (const [{ id, room }, reason] of cases) {
    await reaches(id, rejected);
    assert.match(room.messages.at(-1).content, reason);
  }
  assert.equal(stack.runs, 0);
});

test("a job is not priced while the gateway has no such route", async () => {
  const { id } = await order(randomJob());
  startBridge({ offerings: { shell: { route: "/exce", price: 0.25 } } });

  await waitFor("a failed try", () => output.includes("the gateway answers 404"));

  expectFields(await buyer.job(id), { status: open, budget: 0n });
});

test("nothing runs for too little money, for another's job, or on the marketplace's word", async () => {
  const [cheap, unfunded] = [await order(randomJob()), await order(randomJob())];
  const anothers = await buyer.createJob(stranger(), "shell");
  api.open(anothers, [requirement(buyer.address, randomJob())]);
  for (const [id, amount] of [
    [cheap.id, 1n],
    [anothers, price],
  ]) {
    await buyer.setBudget(id, amount);
    await buyer.fund(id, amount);
  }
  startBridge();
  await waitFor("the price", async () => (await buyer.job(unfunded.id)).budget);
  api.announce(unfunded.id, "job.funded");
  await reaches((await order(randomJob(), "unknown")).id, rejected);

  assert.equal(stack.runs, 0);
  assert.equal((await buyer.job(unfunded.id)).status, open);
  assert.deepEqual(
    cheap.room.messages.slice(2).map(({ content }) => content),
    ["Declined, and nothing is charged: the price is $0.25."],
  );
});

async function fundedTooLow() {
  const job = await order(randomJob());
  await buyer.setBudget(job.id, price - 1n);
  await buyer.fund(job.id, price - 1n);
  return job;
}

test("a funded job that is declined is rejected, so its buyer has the money back at once", async () => {
  const before = await chain.balanceOf(buyer.address);
  const { id } = await fundedTooLow();
  assert.equal(await chain.balanceOf(buyer.address), before - price + 1n);
  startBridge();

  await reaches(id, rejected);

  assert.equal(await chain.balanceOf(buyer.address), before);
});

test("where the contract forbids that, the buyer is told once what to do", async () => {
  await buyer.followTheStandard(true);
  const { id, room } = await fundedTooLow();
  startBridge();
  await waitFor("the advice", () => /claimRefund/.test(room.messages.at(-1).content));
  assert.equal((await buyer.job(id)).status, funded);

  await buyer.followTheStandard(false);

  await reaches(id, rejected);
  assert.equal(room.messages.length, 4);
});

test("a fault in the config stops the bridge, and is named", async () => {
  for (const [changes, cure] of [
    [
      { offerings: { shell: { route: "/exec", price: "a cent" } } },
      /must be dollars[^]*shell.price/,
    ],
    [{ wallet_key_file: "acp.key" }, /wallet_key_file must hold/],
    [{ network: "base" }, /serves chain 84532/],
  ]) {
    const { exitCode, stderr } = await run("node", [main, configFile(changes)]);
    assert.equal(exitCode, 78);
    assert.match(stderr, cure);
  }
});
