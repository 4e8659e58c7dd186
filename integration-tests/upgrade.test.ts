// Today's programs open the database that the last release wrote, and refuse a later release's.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { cleanAudit, quiet } from "./harness/books.ts";
import {
  defaultsIn,
  expectFields,
  expectProblem,
  expectReplay,
  expectResult,
  programFolder,
  psql,
  randomJob,
  run,
  Stack,
} from "./harness/index.ts";

const release = join(import.meta.dirname, "release");
const old = JSON.parse(readFileSync(join(release, "expected.json"), "utf8"));

// This one is here only for its PostgreSQL.
const host = await Stack.start({ config: { payments: "off" }, plain: true });
let stack;
after(async () => {
  await stack?.close().finally(() => host.close());
  if (!stack) await host.close();
});
const url = host.about.databaseUrl.replace("/postgres?", "/upgraded?");
const holderOf = (key) => stack.http.with({ "X-API-Key": key });

test("its schemas migrate, and its log extends its last checkpoint", async () => {
  await psql(host.about.databaseUrl, "CREATE DATABASE upgraded");
  await psql(url, `\\include '${join(release, "database.sql")}'`);
  const ledger = {
    log_key_file: host.file("old-log.key", old.logSecret),
    known_checkpoint_file: host.file("old.checkpoint", old.checkpoint),
  };
  stack = await Stack.start({ config: { local: { database_url: url }, ledger } });
});

test("its receipts verify, its results replay and its jobs are found", async () => {
  for (const json of [old.paid, old.drawn]) await stack.verify(old.request, { json });
  expectReplay(await stack.http.with(old.drawing).exec(old.request), { json: old.drawn });
  assert.equal(stack.runs, 0);
  expectFields(await stack.cli("jobs", "show", old.paid.jobId), { exitCode: 0, stdout: /x402/ });
});

test("its keys keep their credit, their policy and their revocation", async () => {
  const buyer = holderOf(old.drawing["X-API-Key"]);
  expectResult(await buyer.exec(randomJob()), { charged: true });
  expectFields((await buyer.get("/account")).json, { balance: "0.23" });
  expectProblem(await holderOf(old.limitedKey).exec(randomJob()), 403, /./);
  expectProblem(await holderOf(old.revokedKey).exec(randomJob()), 401, /./);
});

test("it sells again, and old and new books balance", async () => {
  const [wallet, request] = [await stack.wallet(), randomJob()];
  await stack.verify(request, await stack.http.with(await wallet.sign()).exec(request));
  await quiet(stack);
  await cleanAudit(stack);
});

test("no service starts on a schema that a later release has migrated", async () => {
  await psql(host.about.databaseUrl, "CREATE DATABASE later");
  const database_url = url.replace("/upgraded?", "/later?");
  const defaults = defaultsIn(stack.dataFolder);
  for (const service of ["payment", "iam", "ledger"]) {
    const start = (changes, ...flags) => {
      const config = host.file("later.yaml", { ...defaults, [service]: { ...defaults[service], database_url, ...changes } });
      return run(join(programFolder, `tollbox-${service}`), ["--config", config, ...flags]);
    };
    expectFields(await start({}, "--migrate"), { exitCode: 0 });
    await psql(database_url, `INSERT INTO ${service}.migrations (name, digest) VALUES ('999_later.sql', '')`);
    for (const migrate of [true, false]) {
      expectFields(await start({ migrate }), { exitCode: 78, stderr: /is from a newer release, which applied 999_later.sql/ });
    }
  }
});
