// An approval is good for one run of one request by one caller.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  atOnce,
  expectCharges,
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectResult,
  randomJob,
  useStack,
} from "./harness/index.ts";
import { administer, createKey } from "./harness/policies.ts";

const stack = await useStack({
  policy: { version: "1", default: "deny", tools: { exec: { action: "require_approval" } } },
});

const stateOf = async (id) => (await stack.http.get(`/approvals/${id}`)).json.state;

async function ask(client, request) {
  const reply = await client.exec(request);
  expectProblem(reply, 403, "approval_required", /GET \/approvals\/apr_/);
  return reply.json.approvalId;
}

test("a wallet's request waits unspent, is shown, and runs once on the same payment", async () => {
  const wallet = await stack.wallet();
  const request = { ...randomJob(), env: { TOKEN: "hunter2" } };
  const paying = stack.http.with(await wallet.sign());
  const id = await ask(paying, request);
  await expectNothingHappened(stack, wallet);
  assert.equal(await stateOf(id), "pending");

  const { stdout } = await stack.cli("approvals", "list");
  for (const part of [id, wallet.address.toLowerCase(), request.command, "$0.01"]) {
    assert.ok(stdout.includes(part), `${part} is not in ${stdout}`);
  }
  assert.doesNotMatch(stdout, /hunter2/);
  await administer(stack, "approvals", "approve", id);
  assert.equal(await stateOf(id), "approved");

  const { decision } = await stack.verify(request, await paying.exec(request));
  expectFields(decision, { rule: "tools.exec.action", approved: true });
  assert.equal(await stateOf(id), "used");
  expectResult(await paying.exec(request), { replayed: true });
  assert.notEqual(await ask(stack.http.with(await wallet.sign()), request), id);
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("it cannot be used by another caller, with changed arguments, or twice", async () => {
  const [{ client }, twin] = [await createKey(stack, "agent"), await createKey(stack, "agent")];
  const request = { ...randomJob(), agentId: "agent" };
  const id = await ask(client, request);
  await administer(stack, "approvals", "approve", id);

  for (const other of [twin.client, stack.http.with(await (await stack.wallet()).sign())]) {
    assert.notEqual(await ask(other, request), id);
  }
  for (const change of [{ command: `${request.command} ` }, { stdin: "x" }, { env: { A: 1 } }]) {
    assert.notEqual(await ask(client, { ...request, ...change }), id);
  }
  assert.equal(stack.runs, 0);

  const replies = await atOnce(12, () => client.exec(request));
  assert.deepEqual(replies.map(({ status }) => status).sort(), [200, ...Array(11).fill(403)]);
  assert.equal(stack.runs, 1);
  assert.match((await stack.cli("approvals", "approve", id)).stderr, /has been used/);
});

test("it is kept for a job that never ran", async () => {
  const request = randomJob();
  const id = await ask(stack.internal, request);
  await administer(stack, "approvals", "approve", id);
  const outage = stack.taps.executor.drop("before", "RunJob");
  expectProblem(await stack.internal.exec(request), 503, "unavailable");
  outage.lift();
  assert.equal(await stateOf(id), "approved");
  expectResult(await stack.internal.exec(request));
});

test("a denied request is told so, in the operator's words", async () => {
  const request = randomJob();
  const id = await ask(stack.internal, request);
  await administer(stack, "approvals", "deny", id, "--note", "Not on a Friday.");
  const polled = await stack.http.get(`/approvals/${id}`);
  expectFields(polled.json, { state: "denied", note: "Not on a Friday." });
  assert.ok(!polled.text.includes(request.command));
  expectProblem(await stack.internal.exec(request), 403, "denied", /Friday/);
  for (const unknown of ["apr_0", "%00", "%ff"]) {
    expectProblem(await stack.http.get(`/approvals/${unknown}`), 404, "not_found");
  }
});
