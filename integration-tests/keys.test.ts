// Grants, and the admin port that manages them.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  expectFields,
  expectProblem,
  expectResult,
  grpcurl,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { administer, createKey, inCheckout } from "./harness/policies.ts";

const stack = await useStack();
const job = { command: "true" };
const listKeys = async (...flags) => (await administer(stack, "keys", "list", ...flags)).keys;
const adminEntries = async () => (await stack.entries()).filter(({ kind }) => kind === "admin");

test("a key works until it is revoked, and is never shown or logged again", async () => {
  const made = await stack.cli("keys", "create", "ci", "--billing", "internal");
  assert.match(made.stdout, /^tb_[0-9a-f]{64}\n$/);
  const key = made.stdout.trim();
  const client = stack.http.with({ Authorization: `Bearer ${key}` });
  expectResult(await client.exec(job), { paymentProtocol: "internal" });

  const { id } = (await listKeys()).find(({ grant }) => grant === "ci");
  await administer(stack, "keys", "revoke", id);

  expectProblem(await client.exec(job), 401, "invalid_api_key");
  assert.ok(!(await listKeys()).some((listed) => listed.id === id));
  const table = (await stack.cli("keys", "list", "--all")).stdout;
  assert.match(table, new RegExp(`^${id} +ci +internal .* revoked$`, "m"));
  assert.ok(![table, ...Object.values(stack.logs())].join().includes(key));
  const actions = (await adminEntries()).map(({ action }) => action);
  assert.deepEqual(actions, ["CreateKey", "RevokeKey"]);
});

test("a key pays per call unless told otherwise, and ends at its expiry", async () => {
  const { apiKey } = await administer(stack, "keys", "create", "shop", "--expires", "1d");
  expectProblem(await stack.http.with({ "X-API-Key": apiKey }).exec(job), 402, "payment_required");
  const { client } = await createKey(stack, "brief", "--expires", "4s");
  await waitFor("the key to expire", async () => (await client.get("/exec/tools")).status === 401);
});

test("a grant's limits replace the gateway's, up or down", async () => {
  const raised = await createKey(stack, "big", "--timeout", "5m", "--memory-mib", "1024");
  const lowered = await createKey(stack, "small", "--timeout", "2s");
  const long = { command: "true", timeout_ms: 300_000 };
  expectProblem(await stack.internal.exec(long), 400, "invalid_request", /at most 60000/);
  expectProblem(await lowered.client.exec(long), 400, "invalid_request", /at most 2000/);
  const large = { ...long, command: `python3 -c "b'x' * (600 << 20)"` };
  expectResult(await raised.client.exec(large), { success: true });
  const { limits } = (await listKeys()).find(({ id }) => id === raised.id);
  assert.deepEqual(limits, { timeoutMs: 300_000, memoryMib: 1024 });
});

test("a key's own policy binds it alone, and can be replaced", async () => {
  const policy = inCheckout("examples/policies/coding-agent.yaml");
  const { client, id } = await createKey(stack, "agent", "--policy", policy);
  const long = { command: "true", timeout_ms: 40_000 };
  expectProblem(await client.exec(long), 403, "denied", /30 seconds/);
  expectProblem(await client.exec({ command: "git push" }), 403, "approval_required");
  expectResult(await stack.internal.exec(long));

  const bad = await stack.cli("keys", "set-policy", id, stack.file("bad.yaml", "version: 1\nx: 1"));
  assert.match(bad.stderr, /bad\.yaml:2: /);
  expectProblem(await client.exec(long), 403, "denied");
  await administer(stack, "keys", "set-policy", id, "--none");
  expectResult(await client.exec(long));
});

test("a key that could not work is refused, with the cure", async () => {
  for (const [flags, message] of [
    [["--billing", "free"], /per_call, internal, account or external/],
    [["--billing", "external"], /protocol/],
    [["--expires", "2020-01-01"], /in the future/],
    [["--expires", "soon"], /such as 90m/],
    [["--memory-mib", "1"], /from 16/],
  ]) {
    const { exitCode, stderr } = await stack.cli("keys", "create", "x", ...flags);
    assert.equal(exitCode, 2, stderr);
    assert.match(stderr, message);
  }
  const flags = ["--billing", "external", "--protocol", "acp", "--network", "off"];
  const bridge = await administer(stack, "keys", "create", "bridge", ...flags);
  expectFields(bridge, { billing: "external", protocol: "acp", network: "off" });
});

test("administration needs an admin key, the admin port and the ledger", async () => {
  const { adminAddress, grpcAddress, adminApiKey, internalApiKey } = stack.about;
  const create = (address, key) =>
    grpcurl(
      address,
      "tollbox.iam.v1.AccessService/CreateKey",
      { grant: { name: "intruder", billing: "BILLING_INTERNAL" } },
      key ? { "x-api-key": key } : {},
    );
  const before = (await adminEntries()).length;
  assert.equal((await create(adminAddress)).code, "Unauthenticated");
  assert.equal((await create(adminAddress, internalApiKey)).code, "PermissionDenied");
  assert.notEqual((await create(grpcAddress, adminApiKey)).code, "OK");
  const outage = stack.taps.ledger.drop("before", "AppendEvent");
  assert.equal((await create(adminAddress, adminApiKey)).code, "Unavailable");
  outage.lift();

  assert.equal(stack.taps.iam.count("CreateKey"), 0);
  assert.equal((await adminEntries()).length, before);
  assert.equal((await create(adminAddress, adminApiKey)).code, "OK");
});
