// A start on a machine so slow that PostgreSQL takes longer to greet a client than an outage may last.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { expectFields, expectResult, patienceMs, programFolder, psql, retrying, run, Stack, useStack } from "./harness/index.ts";
import { listen } from "./harness/ports.ts";

// It lends its PostgreSQL.
const host = await useStack({ plain: true, config: { payments: "off" } });

/** Gives the URL of a new database, behind a proxy that passes a connection on once `admit` resolves. */
async function databaseBehind(name, admit) {
  await psql(host.about.databaseUrl, `CREATE DATABASE ${name}`);
  const url = new URL(host.about.databaseUrl);
  const port = Number(url.port);
  const proxy = createServer({ noDelay: true }, (client) => {
    client.on("error", () => {}).unref();
    void admit().then(() => pipeline(client, connect({ port, host: "127.0.0.1", noDelay: true }).unref(), client, () => {}));
  });
  return Object.assign(url, { host: await listen(proxy.unref()), pathname: name }).href;
}

const slowly = () => sleep(5500);
const iam = join(programFolder, "tollbox-iam");
const configFor = (database_url) => host.file("iam.yaml", { iam: { listen: `unix:${join(host.folder, "iam.sock")}`, database_url } });

test("a service waits for a first connection that takes over 5 seconds", async () => {
  const migrated = await run(iam, ["--config", configFor(await databaseBehind("late", slowly)), "--migrate"]);
  expectFields(migrated, { exitCode: 0, stderr: /PostgreSQL has not answered yet[^]*migrating/ });
});

const skip = !process.env.TOLLBOX_TEST_LONG && "it needs scripts/test --long";

test("a stack starts and serves, though every connection takes that long", { skip }, async (context) => {
  const database_url = await databaseBehind("slow", slowly);
  const stack = await Stack.start({ plain: true, config: { payments: "off", local: { database_url } } });
  context.after(() => stack.close({ keepFiles: !context.passed }));

  expectResult(await retrying(() => stack.internal.exec({ command: "echo hi" })), { stdout: "hi\n" });
  assert.doesNotMatch(stack.output, /Trying \w+ again/);
});

test("a service that still waits for its first connection stops when it is told to", async () => {
  const dialled = Promise.withResolvers();
  const database_url = await databaseBehind("silent", () => new Promise(() => dialled.resolve()));
  const service = spawn(iam, ["--config", configFor(database_url)], { timeout: patienceMs, killSignal: "SIGKILL" });
  const ended = once(service, "exit");

  await Promise.race([dialled.promise, ended]);
  service.kill("SIGTERM");
  assert.deepEqual(await ended, [0, null]);
});
