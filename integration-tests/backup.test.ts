// Runs the commands in docs/backup.md, as they are written there.

import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { Chain } from "./harness/chain.ts";
import {
  cent,
  Client,
  expectFields,
  expectProblem,
  expectReplay,
  expectResult,
  output,
  psql,
  programFolder,
  proveEntry,
  randomJob,
  run,
  Stack,
  Supervisor,
  tollbox,
  waitFor,
  Wallet,
} from "./harness/index.ts";
import { objectsIn } from "./harness/saves.ts";
import { Secrets } from "./harness/secrets.ts";
import { ok, Session } from "./harness/sessions.ts";
import { SmartAccount } from "./harness/smart-account.ts";

const page = readFileSync(join(import.meta.dirname, "../docs/backup.md"), "utf8");
const folder = mkdtempSync(join(tmpdir(), "tollbox-backup-"));
const data = join(folder, "data");
// Apart, since PostgreSQL's user may not be able to enter the other.
const wal = mkdtempSync(join(tmpdir(), "tollbox-wal-"));
let supervisor, about;
after(async () => {
  await supervisor?.stop();
  for (const each of [folder, wal]) rmSync(each, { recursive: true });
});

const block = (heading, language) =>
  new RegExp(`^#+ ${heading}.*\n[^]*?^\`\`\`${language}\n([^]*?)^\`\`\``, "m").exec(page)[1];

function follow(heading, ...more) {
  const variables = [`DATABASE_URL=${about.databaseUrl}`, `TOLLBOX_URL=${about.gatewayUrl}`, `WAL=${wal}`, ...more];
  const path = `PATH=${programFolder}:${process.env.PATH}`;
  return output("env", ["-C", folder, path, ...variables, "sh", "-ec", block(heading, "sh")]);
}

async function up(config = "") {
  await supervisor?.stop();
  writeFileSync(join(folder, "config.yaml"), `local: {first_call: off}\n${config}`);
  supervisor = new Supervisor(data, ["--port", "0", "--config", join(folder, "config.yaml")]);
  about = await supervisor.serving();
}

const cli = (...args) => run(tollbox, [...args, "--data", data]);
const followLog = () => cli("log", "follow", "--state", join(folder, "follower.json"));
const audit = async () => JSON.parse(await output(tollbox, ["audit", "--json", "--data", data]));

async function pay() {
  const wallet = new Wallet(new Chain(about));
  await wallet.fund(1);
  const [payment, request] = [await wallet.sign(), randomJob()];
  const send = (url = about.gatewayUrl) => new Client(url).with(payment).exec(request);
  const reply = await send();
  expectResult(reply, { charged: true });
  await waitFor("its settlement's entry", async () => (await psql(about.databaseUrl, "TABLE payment.outbox")) === "");
  return { reply, send };
}

/** As on a new machine, but for the chain, which a real one would keep. */
async function loseTheDisk() {
  await supervisor.stop();
  for (const name of ["keys", "postgres", "checkpoint", "store"])
    rmSync(join(data, name), { recursive: true, force: true });
}

const holderOf = (key) => new Client(about.gatewayUrl).with({ "X-API-Key": key });
const eagerly = "payment: {allowances: {redeem_after: 1ms}}";
const redeemed = (key) => waitFor("a redemption", async () => Number((await holderOf(key).get("/account")).json.owed) === 0);

/** A wallet that owes a cent on an allowance. */
async function runUpDebt() {
  const current = {
    get about() {
      return about;
    },
    get chain() {
      return new Chain(about);
    },
    http: new Client(about.gatewayUrl),
  };
  const wallet = await SmartAccount.deploy(current, 100);
  const { json } = await current.http.post("/allowances", await wallet.application(await wallet.delegate(100)));
  expectResult(await holderOf(json.apiKey).exec(randomJob()));
  return { wallet, key: json.apiKey };
}

let kept, debtor, leaked;

test("a whole backup starts on a new disk, once a checkpoint shows that it is whole", async () => {
  await up();
  debtor = await runUpDebt();
  leaked = JSON.parse((await cli("keys", "create", "leaked", "--billing", "internal", "--json")).stdout);
  kept = await pay();
  await follow("The data folder");
  await follow("The newest checkpoint");
  expectFields(await followLog(), { exitCode: 0 });
  await loseTheDisk();
  await follow("Into the data folder");

  await assert.rejects(up(), /may be an old backup/);
  await up(block("Starting again", "yaml"));
  expectReplay(await kept.send(), kept.reply);
  await up(eagerly);
  await redeemed(debtor.key);
  expectFields(await cli("keys", "revoke", leaked.id), { exitCode: 0 });
  await pay();
  expectFields(await followLog(), { exitCode: 0 });
  expectFields(await audit(), { balanced: true });
});

test("a dump goes into another database, and its log goes on", async () => {
  await follow("Your own PostgreSQL");
  await follow("The newest checkpoint");
  await psql(about.databaseUrl, "CREATE DATABASE restored");
  const url = about.databaseUrl.replace("/postgres?", "/restored?");
  await follow("Into an empty database", `DATABASE_URL=${url}`);

  const ledger = {
    log_key_file: join(data, "keys/log.key"),
    known_checkpoint_file: join(folder, "newest.checkpoint"),
  };
  const config = { payments: "off", local: { database_url: url }, ledger };
  const other = await Stack.start({ config, plain: true });
  try {
    const request = randomJob();
    await other.verify(request, await other.internal.exec(request));
    await proveEntry(other.internal, about.logKey, kept.reply.json.proofHash);
    await assert.rejects(psql(url, "DELETE FROM ledger.entries"), /append-only/);
  } finally {
    await other.close();
  }
});

test("an old backup signs nothing, on the same disk or a new one", async () => {
  await supervisor.stop();
  await follow("Into the data folder");
  await assert.rejects(up(), /refusing to fork the log: a checkpoint of 8 entries/);

  await loseTheDisk();
  await follow("Into the data folder");
  await assert.rejects(up(block("Starting again", "yaml")), /refusing to fork the log/);
});

test("after a loss it sells again under a new name, revives no key and collects no debt twice", async () => {
  const oldKey = about.logKey;
  await follow("1. Rename the log");
  await up(block("1. Rename the log", "yaml"));
  assert.match(about.logKey, /^tollbox\.example\/log-2\+/);
  await follow("2. Write off");
  const changes = (await follow("3. Repeat")).trim().split("\n").map((line) => JSON.parse(line));
  expectFields(changes.at(-1), { action: "RevokeKey", target: leaked.id });
  expectFields(await cli("keys", "revoke", changes.at(-1).target), { exitCode: 0 });
  await up(`ledger: {log_key_file: log-2.key}\n${eagerly}`);

  expectProblem(await holderOf(leaked.apiKey).exec(randomJob()), 401, "invalid_api_key");
  expectResult(await holderOf(debtor.key).exec(randomJob()));
  await redeemed(debtor.key);
  assert.deepEqual(await debtor.wallet.payments(), [cent, cent]);

  expectReplay(await kept.send(), kept.reply);
  const http = new Client(about.gatewayUrl);
  for (const { reply } of [kept, await pay()]) {
    await proveEntry(http, about.logKey, reply.json.proofHash);
    await assert.rejects(proveEntry(http, oldKey, reply.json.proofHash));
  }
  const report = await audit();
  assert.equal(report.balanced, true);
  expectFields(report.owedToUs, { count: 0 });
  expectFields(report.unexplained, { count: 2, amount: "0.02" });
});

test("a paused session and a snapshot come back, and a session that the copy missed is refunded", async () => {
  await supervisor.stop();
  for (const old of [data, join(folder, "backup")]) rmSync(old, { recursive: true });
  await up();
  const owner = { secrets: new Secrets() };
  const internal = () => holderOf(about.internalApiKey);

  const paused = await Session.start(owner, internal());
  await paused.write("note", "at the snapshot");
  const { snapshotId, digest } = ok(await paused.post("/snapshots"));
  await paused.write("note", "at the pause");
  await paused.pause();

  const wallet = new Wallet(new Chain(about));
  await wallet.fund(5);
  const http = new Client(about.gatewayUrl);
  const missed = Session.of(owner, http, await http.with(await wallet.sign({ value: 5n * cent })).post("/sessions", {}));
  await missed.write("note", "before the database was copied");
  await missed.pause();
  await missed.resume();
  await waitFor("its settlement's entry", async () => (await psql(about.databaseUrl, "TABLE payment.outbox")) === "");
  const objects = () => objectsIn(join(data, "store")).filter((name) => name.startsWith(missed.id));
  const listed = objects();

  await follow("The data folder");
  await missed.write("note", "after it");
  await missed.pause();
  await waitFor("the older save to go", () => !objects().some((name) => listed.includes(name)));
  await follow("The store");
  await follow("The newest checkpoint");
  await loseTheDisk();
  await follow("Into the data folder");
  await follow("Into the store");
  await up(block("Starting again", "yaml"));

  expectFields(await paused.as(internal()).resume(), { state: "active", processesKept: false });
  assert.equal(await paused.as(internal()).read("note"), "at the pause");
  const started = await internal().post("/sessions", { snapshot: snapshotId });
  expectResult(started, { snapshot: { snapshotId, digest } });
  assert.equal(await Session.of(owner, internal(), started).read("note"), "at the snapshot");

  const stranded = missed.as(new Client(about.gatewayUrl));
  await waitFor("its sandbox to be missed", async () => (await stranded.about()).state === "paused");
  expectProblem(await stranded.post("/resume"), 503, "store_unavailable");
  await stranded.stop();
  await waitFor("its refund", async () => (await new Chain(about).balanceOf(wallet.account.address)) > 0n);
});

async function recoverTo(target) {
  await follow("Into the data folder");
  await follow("To a point in time", `TARGET=${target}`);
}

test("archived WAL undoes an accident, and the ledger refuses a target that would undo a sale", async () => {
  await supervisor?.stop();
  for (const old of [data, join(folder, "backup")]) rmSync(old, { recursive: true, force: true });
  await up();
  await follow("Archived WAL");
  await up();
  await follow("The data folder");
  const now = () => psql(about.databaseUrl, "SELECT now()");
  const { apiKey } = JSON.parse((await cli("keys", "create", "later", "--billing", "internal", "--json")).stdout);
  const [first, betweenSales, second, beforeAccident] = [await pay(), await now(), await pay(), await now()];
  await follow("The newest checkpoint");
  await psql(about.databaseUrl, "DROP SCHEMA iam CASCADE");
  await supervisor.stop();

  await recoverTo(betweenSales);
  await assert.rejects(up(), /refusing to fork the log/);

  await loseTheDisk();
  await recoverTo(beforeAccident);
  await up(block("Starting again", "yaml"));
  for (const { send, reply } of [first, second]) expectReplay(await send(), reply);
  expectResult(await holderOf(apiKey).exec(randomJob()));
  expectFields(await audit(), { balanced: true });
});

test("with no target, a backup of the recovered database gets all that came after it", async () => {
  rmSync(join(folder, "backup"), { recursive: true });
  await follow("The data folder");
  const { send, reply } = await pay();
  await follow("The newest checkpoint");
  await loseTheDisk();

  await recoverTo("");
  await up(block("Starting again", "yaml"));
  expectReplay(await send(), reply);
  await pay();
  const report = await audit();
  assert.equal(report.balanced, true);
  expectFields(report.unexplained, { count: 0 });
});
