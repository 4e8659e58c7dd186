// A Tollbox in selling mode with no gas key, and the official facilitator on loopback.

import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";

import { startAnvil } from "./harness/anvil.ts";
import { sql } from "./harness/books.ts";
import { Chain } from "./harness/chain.ts";
import { cdpDoor, evasions, Facilitator } from "./harness/facilitator.ts";
import { FaultyNode, stalledAt } from "./harness/faulty-node.ts";
import {
  atOnce,
  expectCharges,
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectResult,
  PausedJob,
  programFolder,
  randomJob,
  retrying,
  Stack,
  stranger,
  waitFor,
  Wallet,
} from "./harness/index.ts";
import { byEvm, mppx } from "./harness/mpp.ts";

const built = join(programFolder, "../share/chain");
const anvil = await startAnvil("--chain-id=84532", `--load-state=${built}/state.json`);
const description = JSON.parse(readFileSync(`${built}/chain.json`, "utf8"));
const chain = new Chain({ ...description, rpcUrl: anvil.url, payTo: stranger() });
const facilitator = await new Facilitator(anvil.url).start();
const node = new FaultyNode(anvil.url);
const nodeUrl = await node.start();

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
    rpc_url: nodeUrl,
    settle_timeout: "500ms",
    // So that only a test makes a wait run out.
    replace_after: "1h",
    facilitator: { url: facilitator.url, ...credentials },
  },
});
const stack = await Stack.start({
  config: selling({ key_id: "key-1", key_secret_env: "TEST_EDWARDS_KEY" }),
});
const { http } = stack;

beforeEach(async () => {
  Object.assign(facilitator, { door: usualDoor, evasion: undefined }).reset();
  node.reset();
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

const suspended = () => stack.metric("payment", 'tollbox_payment_rail_suspended{method="eip3009"}');
const changeUnsettled = (change) => sql(stack, `UPDATE payment.payments SET ${change} WHERE state = 'sent'`);
const readPayment = ({ address }, columns) =>
  sql(stack, `SELECT ${columns} FROM payment.payments WHERE payer = '${address}'`);

/** A new wallet's one payment, which `send` presents. */
async function purchase() {
  const wallet = await newWallet();
  const [signed, request] = [await wallet.sign(), randomJob()];
  return { wallet, signed, send: () => http.with(signed).exec(request) };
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

test("its directory learns of each route that is paid for, whatever the client sent", async () => {
  const wallet = await newWallet();
  for (const path of ["/exec", "/credits"]) {
    const url = `https://tollbox.example${path}`;
    facilitator.directory.clear();
    const paying = http.with(await wallet.sign({ version: 1 })).with({ "Idempotency-Key": crypto.randomUUID() });
    const body = path === "/exec" ? randomJob() : { amount: "0.01" };

    expectResult(await retrying(() => paying.post(path, body)));

    const listing = await waitFor(`${url} to be listed`, () => facilitator.directory.get(url));
    expectFields(listing, { method: "POST", description: /\w/, mimeType: "application/json" });
    // Its example, and nothing of this caller's.
    assert.notDeepEqual(listing.discoveryInfo.input.body, body);
  }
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
  assert.equal(await suspended(), 1);

  facilitator.door = usualDoor;
  const request = randomJob();
  expectResult(await retrying(() => paying.exec(request)));
  await waitFor("the breaker's reset", async () => (await suspended()) === 0);
});

test("when its free tier ends no further job runs, and a trial finds that it is paid for", async () => {
  const wallet = await newWallet();
  const call = async () => http.with(await wallet.sign()).exec(randomJob());
  facilitator.evasion = evasions.unpaidBill;
  expectProblem(await call(), 503, "settlement_unknown");
  await waitFor("the breaker", suspended);

  await waitFor("a refusal", async () => (await call()).json.code === "settlement_unavailable");
  assert.match(stack.logs()["payment.log"], /refuses us.*payment_method_required/);

  // As when they expire, so that only a trial can show whether it is back.
  const expire = () => changeUnsettled("state = 'failed', due_at = NULL");
  await expire();
  await waitFor("a trial", async () => (await call()).json.code === "settlement_unknown");
  assert.equal(stack.runs, 1);
  await expire();
  facilitator.evasion = undefined;

  expectResult(await retrying((await purchase()).send), { charged: true });
  await waitFor("the breaker's reset", async () => (await suspended()) === 0);
});

test("a payer whom it screens out is refused, and suspends nobody", async () => {
  const { wallet, send } = await purchase();
  facilitator.screenedOut.add(wallet.address);
  expectProblem(await send(), 402, "payment_refused", /kyt_risk_detected/);
  assert.equal(await suspended(), 0);
});

test("if it keeps failing to settle a sound payment, that is a refusal too", async () => {
  const { send } = await purchase();
  facilitator.evasion = evasions.broken;
  expectProblem(await send(), 503, "settlement_unknown");
  await waitFor("a second try", () => facilitator.count("/settle") > 1);
  assert.equal(await suspended(), 0);

  await changeUnsettled("captured_at = captured_at - interval '3 hours'");
  await waitFor("the breaker", suspended);

  facilitator.evasion = undefined;
  await waitFor("the breaker's reset", async () => {
    await changeUnsettled("due_at = now()");
    return (await suspended()) === 0;
  });
  expectResult(await retrying(send), { charged: true });
});

test("a payment that one node shows as used, and the next not yet, is not declined", async () => {
  const { wallet, send } = await purchase();
  const lagging = stalledAt(Number((await node.ask({ method: "eth_blockNumber", params: [] })).result));
  const isTrial = ({ params: [call] }) => call?.data?.startsWith("0xe3ee160e");
  node.conduct = (call, ask) => (isTrial(call) ? ask(call) : lagging(call, ask));
  facilitator.drop("after", "/settle");

  expectProblem(await send(), 503, "settlement_unknown");
  await waitFor("a second look", () => node.history.filter((call) => isTrial(call) && call.error).length > 1);
  assert.equal(await readPayment(wallet, "state, payer_fault_at IS NULL"), "sent|t");

  node.reset();
  expectResult(await retrying(send), { charged: true });
  await expectCharges(wallet, 1);
});

test("while /settle is at work the payment's turn is renewed, and it is not sent again", async () => {
  const { wallet, send } = await purchase();
  const slow = facilitator.hold("before", "/settle");
  expectProblem(await send(), 503, "settlement_unknown");
  await slow.reached();

  await changeUnsettled("due_at = now() - interval '1 second'");
  await waitFor("a new turn", async () => (await readPayment(wallet, "due_at > now()")) === "t");
  const turnEnds = await readPayment(wallet, "due_at");
  await waitFor("its renewal", async () => (await readPayment(wallet, "due_at")) !== turnEnds);

  assert.equal(slow.caught.length, 1);
  slow.lift();
  expectResult(await retrying(send), { charged: true });
});

test("after settlement_pending the chain is watched, and /settle is left alone", async () => {
  const { signed, send } = await purchase();
  facilitator.evasion = evasions.pending;
  expectProblem(await send(), 503, "settlement_unknown");
  await waitFor("/settle", () => facilitator.count("/settle"));
  node.reset();
  await waitFor("two more looks", () => node.history.filter(({ method }) => method === "eth_call").length > 2);

  await chain.submit(signed);

  expectResult(await retrying(send), { charged: true });
  assert.equal(facilitator.count("/settle"), 1);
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
  facilitator.evasion = evasions.lie;
  expectProblem(await client.exec(request), 503, "settlement_unknown");

  await waitFor("its word", async () => (await readPayment(wallet, "pending_until IS NOT NULL")) === "t");
  facilitator.evasion = undefined;
  await changeUnsettled("pending_until = now()");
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
