// An auditor needs none of our code: Go's sumdb packages check the log from its public routes.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { fillLog } from "./harness/fill-log.ts";
import {
  expectFields,
  expectProblem,
  openCheckpoint,
  output,
  run,
  settlementOf,
  tollbox,
  useStack,
  verifyDigests,
} from "./harness/index.ts";

const auditor = execFileSync(join(import.meta.dirname, "auditor/build"), { encoding: "utf8" }).trim();
const stack = await useStack();
// 70,000 entries reach the third level of tiles, and 600 the second.
const size = process.env.TOLLBOX_TEST_LONG ? 70_000 : 600;

const audit = (...args) => run(auditor, [stack.about.gatewayUrl, stack.about.logKey, ...args]);
const checkpoint = async () => (await stack.http.get("/log/checkpoint")).text;
const sizeOf = (note) => openCheckpoint(note, stack.about.logKey).size;
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));
const passed = { exitCode: 0, stderr: "" };

async function saveCall(name) {
  const file = join(stack.folder, name);
  const request = JSON.stringify({ command: "echo hello", agentId: "é😂" });
  expectFields(await stack.cli("call", "exec", request, "--save", file), { exitCode: 0 });
  await settlementOf(stack, { json: readJson(file).reply });
  return file;
}

/** It is told of no gateway, so it can ask none. */
const verifyOffline = (file, key) =>
  run(tollbox, ["verify", file, "--log-key", key, "--data", join(stack.folder, "none")]);

test(`Go verifies receipts, bundles and consistency on a log of ${size} entries`, async () => {
  const calls = [await saveCall("first.json")];
  const checkpoints = [await checkpoint()];
  for (const target of [256, 300, size - 2]) {
    await fillLog(stack, target - sizeOf(await checkpoint()));
    checkpoints.push(await checkpoint());
  }
  calls.push(await saveCall("last.json"));

  expectFields(await audit("entries"), { ...passed, stdout: `${size} entries\n` });
  for (const old of checkpoints) {
    const stdout = `${size} entries extend ${sizeOf(old)}\n`;
    expectFields(await audit("extends", old), { ...passed, stdout });
  }
  for (const { request, reply } of calls.map(readJson)) {
    const proved = await audit("receipt", reply.proofHash);
    expectFields(proved, passed);
    const receipt = JSON.parse(proved.stdout);
    verifyDigests(receipt, "exec", request, reply);
    const changed = { ...reply, stdout: "hellp\n" };
    assert.throws(() => verifyDigests(receipt, "exec", request, changed), /the reply differs/);
  }
  const edited = checkpoints[2].replace("\n300\n", "\n301\n");
  expectFields(await audit("extends", edited), { exitCode: 1, stderr: /invalid signature/ });
});

test("what never changes is cached for good, and all else not at all", async () => {
  const immutable = "public, max-age=31536000, immutable";
  for (const [path, status, type, cache] of [
    ["tile/0/000", 200, "application/octet-stream", immutable],
    ["tile/1/000.p/2", 200, "application/octet-stream", immutable],
    ["tile/entries/001.p/9", 200, "application/octet-stream", immutable],
    ["consistency?from=3&to=7", 200, "application/json", immutable],
    ["checkpoint", 200, "text/plain; charset=utf-8", "no-store"],
    ["handovers", 200, "application/json", "no-store"],
    ["tile/0/x001/000", 404, "application/problem+json", "no-store"],
  ]) {
    const { headers, ...reply } = await stack.http.get(`/log/${path}`);
    const got = [path, reply.status, headers.get("content-type"), headers.get("cache-control")];
    assert.deepEqual(got, [path, status, type, cache]);
  }
});

test("a request for what cannot exist, or does not yet, says which", async () => {
  const get = (path) => stack.http.get(`/log/${path}`);
  expectProblem(await get("tile/0/0"), 404, "not_found", /named as in/);
  expectProblem(await get("tile/7/000.p/1"), 404, "not_found", /past the end/);
  expectProblem(await get("consistency?from=1&to=18446744073709551615"), 404, "not_found", /end/);
  for (const query of ["", "?from=0&to=1", "?from=2&to=1", "?from=-1&to=1", "?from=1"]) {
    expectProblem(await get(`consistency${query}`), 400, "invalid_request", /from=3&to=7/);
  }
});

test("a saved call verifies with no gateway, and one changed byte does not", async () => {
  const file = await saveCall("offline.json");
  const text = readFileSync(file, "utf8");
  expectFields(await verifyOffline(file, stack.about.logKey), { ...passed, stdout: /Verified/ });

  for (const [from, to, stderr] of [
    ["hello\\n", "hellp\\n", /the reply differs/],
    ["echo hello", "echo hellp", /the request/],
    ['\\"exitCode\\":0', '\\"exitCode\\":1', /another hash/],
    [/index \d+/, "index 0", /does not lead/],
  ]) {
    const changed = stack.file("changed.json", text.replace(from, to));
    expectFields(await verifyOffline(changed, stack.about.logKey), { exitCode: 1, stderr });
  }
});

test("rotating the key twice orphans no receipt and no follower", async () => {
  const state = join(stack.folder, "follower.json");
  const keys = [{ file: join(stack.dataFolder, "keys/log.key"), text: stack.about.logKey }];
  const follow = () => stack.cli("log", "follow", "--state", state, "--log-key", keys[0].text);
  const [before, oldCheckpoint] = [await saveCall("before.json"), await checkpoint()];
  expectFields(await follow(), passed);

  for (const name of ["second.key", "third.key"]) {
    const [previous, file] = [keys.at(-1), join(stack.folder, name)];
    const origin = previous.text.split("+")[0];
    const text = (await output(tollbox, ["log", "keygen", file, "--origin", origin])).trim();
    keys.push({ file, text });
    stack.secrets.add(readFileSync(file, "utf8"));
    await stack.restart({ ledger: { log_key_file: file, previous_log_key_file: previous.file } });
    // While both keys sign, a tool that knows only the old one goes on working.
    const args = [stack.about.gatewayUrl, previous.text, "receipt"];
    expectFields(await run(auditor, [...args, readJson(before).reply.proofHash]), passed);
  }
  const after = await saveCall("after.json");

  const latest = await checkpoint();
  assert.throws(() => openCheckpoint(latest, keys[0].text), /no signature/);
  expectFields(await verifyOffline(before, keys[0].text), passed);
  for (const { text } of keys) expectFields(await verifyOffline(after, text), passed);
  expectFields(await audit("receipt", readJson(before).reply.proofHash), passed);
  // The newest key says nothing for the first, so the old proof is replaced with a new one.
  expectFields(await verifyOffline(before, keys[2].text), { exitCode: 1, stderr: /not signed/ });
  expectFields(await stack.cli("verify", before), { exitCode: 0, stderr: /a new one is fetched/ });
  const stdout = new RegExp(`starts with the ${oldCheckpoint.split("\n")[1]} seen before`);
  expectFields(await follow(), { exitCode: 0, stdout, stderr: /handed over/ });
  assert.equal(readJson(state).key, keys[2].text);
});
