// A PostgreSQL that is there and cannot serve: frozen, read-only, out of disk, or no longer the primary.

import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { DatabasePair } from "./harness/database-pair.ts";
import {
  atOnce,
  cannotChangeUser,
  closeAfterTests,
  expectProblem,
  expectResult,
  grpcurl,
  psql,
  randomJob,
  Stack,
  waitFor,
} from "./harness/index.ts";

const pair = await DatabasePair.start();
closeAfterTests((failed) => pair.close(failed));

async function start(context, database = "postgres") {
  const stack = await Stack.start({ config: { local: { database_url: pair.url({ database }) } } });
  context.after(() => stack.close({ keepFiles: !context.passed }));
  return stack;
}

const buy = async (stack, wallet) => stack.http.with(await wallet.sign()).exec(randomJob());

async function expectHealth(stack, isUp, services = ["payment", "iam", "ledger"]) {
  const sockets = services.map((service) => `unix://${stack.dataFolder}/run/${service}.sock`);
  for (const address of [...sockets, stack.about.grpcAddress]) {
    const wanted = isUp ? "SERVING" : "NOT_SERVING";
    const status = async () => (await grpcurl(address, "grpc.health.v1.Health/Check", {})).json.status;
    await waitFor(`${address} to say ${wanted}`, async () => (await status()) === wanted);
  }
  assert.equal((await stack.http.get("/readyz")).status, isUp ? 200 : 503);
  const report = (await stack.http.get("/health.json")).json;
  assert.equal(report.status, isUp ? "ok" : "degraded");
  for (const service of services) assert.equal(report.services[service], isUp ? "ok" : "down");
}

async function expectService(stack, wallet) {
  await expectHealth(stack, true);
  for (const reply of await atOnce(4, () => buy(stack, wallet))) expectResult(reply, { charged: true });
}

test("one stack, through every outage", async (context) => {
  const stack = await start(context);
  const wallet = await stack.wallet();
  await expectService(stack, wallet);

  await context.test("service follows each switchover, past a standby that is named first", async () => {
    for (let round = 0; round < 2; ++round) {
      await pair.switchOver();
      await expectService(stack, wallet);
    }
  });

  await context.test("health says that it is read-only, and nothing is sold", async () => {
    const setReadOnly = (value) =>
      psql(pair.primaryUrl(), `ALTER SYSTEM SET default_transaction_read_only = ${value}`, "SELECT pg_reload_conf()");
    await setReadOnly("on");
    try {
      await expectHealth(stack, false);
      expectProblem(await buy(stack, wallet), 503, "unavailable");
    } finally {
      await setReadOnly("off");
    }
    await expectService(stack, wallet);
  });

  await context.test("health says that it is frozen, and a call that meets it fails", async () => {
    pair.freeze();
    try {
      expectProblem(await buy(stack, wallet), 503, "unavailable");
      await expectHealth(stack, false);
    } finally {
      pair.thaw();
    }
    await expectService(stack, wallet);
    assert.equal((await wallet.charges()).length, 20);
  });

  await context.test("every service stops by itself while it is frozen", async () => {
    pair.freeze();
    try {
      stack.interrupt();
      await stack.ended();
    } finally {
      pair.thaw();
    }
    assert.doesNotMatch(Object.values(stack.logs()).join(""), /did not stop in time|calls still open/);
  });
});

test("health says that the disk is full, until there is room", { skip: await cannotChangeUser() }, async (context) => {
  const ballast = join(await pair.createOnSmallDisk("cramped"), "ballast");
  const stack = await start(context, "cramped");
  const wallet = await stack.wallet();

  assert.throws(() => writeFileSync(ballast, Buffer.alloc(48 << 20)), { code: "ENOSPC" });
  // Its tables are empty, so the first row of each needs a new page.
  expectProblem(await buy(stack, wallet), 503, "unavailable");
  await expectHealth(stack, false, ["payment"]);
  await waitFor("the alert's gauge to fall", async () => (await stack.metric("payment", "tollbox_postgres_up")) === 0);
  assert.deepEqual(await wallet.charges(), []);

  rmSync(ballast);
  await expectService(stack, wallet);
});
