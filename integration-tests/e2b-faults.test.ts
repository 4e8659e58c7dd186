// E2B's SDKs repeat a create that fails, and send no idempotency key with it.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox } from "e2b";

import { useCredit, useE2b } from "./harness/e2b.ts";
import { useStack, waitFor } from "./harness/index.ts";

const stack = await useStack();
useE2b(stack);

test("a create that fails before its payment is repeated by the SDK, and charged once", async () => {
  const credit = await useCredit(stack, 50);
  const trap = stack.taps.iam.hold("before", "AdmitSession");
  const creating = Sandbox.create();
  await trap.reached();
  trap.lift("drop");
  await creating;
  assert.equal(await credit.spentCents(), 5);
});

test("a create that fails after its payment is collected by the gateway", async () => {
  const credit = await useCredit(stack, 50);
  const trap = stack.taps.iam.hold("before", "AddSdkTokens");
  const creating = Sandbox.create();
  await trap.reached();
  trap.lift("drop");
  assert.equal(await (await creating).isRunning(), true);
  assert.equal(await credit.spentCents(), 5);
});

test("if that fails too, the SDK is told so in a way that it does not repeat", async () => {
  const credit = await useCredit(stack, 50);
  const trap = stack.taps.iam.drop("before", "ActivateSession");
  await assert.rejects(Sandbox.create(), /500: .*refunded/);
  trap.lift("drop");
  assert.equal(await credit.spentCents(), 5);
});

test("a keep-alive that is slow still buys no time that is paid for", async () => {
  const credit = await useCredit(stack, 50);
  const sandbox = await Sandbox.create();
  const trap = stack.taps.executor.hold("before", "RenewSessions");
  const setting = sandbox.setTimeout(400_000);
  const secondsLeft = async () => ((await sandbox.getInfo()).endAt.getTime() - Date.now()) / 1000;
  await waitFor("the new timeout to have run a little", async () => Math.abs((await secondsLeft()) - 350) < 47);
  trap.lift();
  await setting;
  assert.equal(await credit.spentCents(), 5);
});

test("after a crash that lost work, connecting says so once", async () => {
  const sandbox = await Sandbox.create();
  await (await sandbox.commands.run("sleep 300", { background: true })).disconnect();
  await stack.kill("executor");
  await stack.ready();
  await waitFor("the loss to be seen", async () => !(await sandbox.isRunning()));

  await assert.rejects(sandbox.connect(), /This sandbox crashed/);
  await sandbox.connect();
  assert.equal((await sandbox.commands.run("echo again")).stdout, "again\n");
});
