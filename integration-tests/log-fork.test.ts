// An operator who restores an old backup and overrules the ledger has forked the log.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { fillLog } from "./harness/fill-log.ts";
import {
  expectFields,
  expectProblem,
  openCheckpoint,
  psql,
  useStack,
  waitFor,
} from "./harness/index.ts";

const stack = await useStack({ config: { payments: "off" } });
const state = join(stack.folder, "follower.json");
const follow = (...flags) => stack.cli("log", "follow", "--state", state, ...flags);
const sql = (text) => psql(stack.about.databaseUrl, text);

test("`tollbox log follow` fails on each stage of a fork, and keeps the evidence", async () => {
  expectFields(await follow(), { exitCode: 0, stdout: /has 0 entries/ });
  await fillLog(stack, 3);
  await sql("CREATE TABLE ledger.backup AS TABLE ledger.head");
  const older = (await stack.internal.get("/log/checkpoint")).text;
  expectFields(await follow(), { exitCode: 0, stdout: /has 3 entries/ });
  await fillLog(stack, 2);
  expectFields(JSON.parse((await follow("--json")).stdout), { size: 5, previousSize: 3 });
  const remembered = readFileSync(state, "utf8");

  await sql(`SET search_path = ledger; DROP FUNCTION refuse_change CASCADE;
    DELETE FROM entries WHERE index >= 3; DELETE FROM settlements WHERE entry_index >= 3;
    DELETE FROM head; INSERT INTO head TABLE backup`);
  const rolledBack = () => stack.metric("ledger", "tollbox_ledger_rolled_back");
  await waitFor("the ledger to notice", rolledBack);
  expectProblem(await stack.internal.exec({ command: "true" }), 503, "unavailable");
  stack.file("data/checkpoint", older);
  await stack.kill("ledger");
  await stack.ready();

  expectFields(await follow(), { exitCode: 1, stderr: /FORK: the log went back from 5/ });
  await fillLog(stack, 2);
  expectFields(await follow(), { exitCode: 1, stderr: /FORK: two different logs of 5/ });
  await fillLog(stack, 1);
  expectFields(await follow("--every", "1s"), { exitCode: 1, stderr: /FORK: the log of 6/ });
  assert.equal(readFileSync(state, "utf8"), remembered);
  const evidence = Object.values(JSON.parse(readFileSync(`${state}.fork`, "utf8")));
  const sizes = evidence.map((head) => openCheckpoint(head.checkpoint, stack.about.logKey).size);
  assert.deepEqual(sizes, [5, 6]);
});

test("a damaged state file is no fresh start", async () => {
  for (const text of ["", "{}", readFileSync(state, "utf8").replace("\\n5\\n", "\\n3\\n")]) {
    stack.file("follower.json", text);
    expectFields(await follow(), { exitCode: 2, stderr: /follower\.json/ });
  }
});

test("in-house, the log needs a key, and no shared cache may keep it", async () => {
  for (const path of ["tile/0/000.p/1", "consistency?from=1&to=2", "handovers"]) {
    expectProblem(await stack.http.get(`/log/${path}`), 401, "api_key_required");
  }
  const { headers } = await stack.internal.get("/log/tile/0/000.p/1");
  assert.match(headers.get("cache-control"), /^private, /);
});
