// Sessions that move between two executors through a bucket on a real S3 server, and a store that fails.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { before, test } from "node:test";

import { Bucket } from "./harness/bucket.ts";
import { mergeConfigs } from "./harness/config.ts";
import {
  defaultsIn,
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  retrying,
  Stack,
  waitFor,
} from "./harness/index.ts";
import { commandsIn } from "./harness/manual.ts";
import { freePort } from "./harness/ports.ts";
import { Replica } from "./harness/replica.ts";
import { plantTree, treeOf } from "./harness/saves.ts";
import { ok, Session } from "./harness/sessions.ts";
import { shell } from "./harness/shell.ts";
import { testTool } from "./harness/test-tool.ts";
import { closeAfterTests } from "./harness/use-stack.ts";

const stack = await Stack.start({ plain: true, config: { local: { first_call: false }, executor: { pool: 0 } } });
const bucket = await Bucket.create(join(stack.folder, "seaweedfs"));
const store = bucket.config;
stack.secrets.add(bucket.secretKey);
const addresses = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
let executors: Replica[] = [];
closeAfterTests(async (keepFiles) => {
  await Promise.all(executors.map((executor) => executor.close()));
  await bucket.stop();
  await stack.close({ keepFiles });
  assert.deepEqual(executors.flatMap(({ crashes }) => crashes), []);
});

/** Puts two executors with this launcher at those addresses. The stack's own one sits idle. */
async function useExecutors(launcher: string) {
  if (executors[0]?.settings.launcher === launcher) return;
  await Promise.all(executors.map((executor) => executor.stop()));
  executors = [];
  for (const [index, listen] of addresses.entries()) {
    const executor = { listen, launcher, metrics_listen: `127.0.0.1:${await freePort()}`, slots: 2, pool: 0, drain_sessions: "1ms" };
    executors.push(new Replica("executor", `${launcher}-${index}`, stack.folder, mergeConfigs(defaultsIn(stack.dataFolder), { executor })));
  }
  await Promise.all(executors.map((executor) => executor.start()));
}

before(async () => {
  await useExecutors("namespaces");
  await stack.restart({ gateway: { executor_address: addresses, store }, iam: { executor_silence: "5s" } });
});

const sandboxesOf = (executor: Replica) => executor.metric("tollbox_executor_sessions");
const expectEmptyBucket = () => waitFor("the bucket to be empty", async () => (await bucket.objects()).length === 0);

/** The only session, the executor that has it, and the other. */
async function start() {
  await waitFor("earlier sandboxes to close", async () => !(await Promise.all(executors.map(sandboxesOf))).some(Boolean));
  const session = Session.of(stack, stack.internal, await retrying(() => stack.internal.post("/sessions")));
  const [first, second] = (await sandboxesOf(executors[0])) ? executors : executors.toReversed();
  return { session, first, second };
}

/** Leaves a session's files nowhere but in the bucket. */
async function loseSandbox(executor: Replica) {
  await executor.stop("SIGKILL");
  await executor.start();
}

test("wrong credentials and a stopped store give clear errors, cost nothing and lose nothing", async () => {
  const wallet = await stack.wallet();
  const paying = await wallet.stockClient(stack.http);
  const { session: stored, first } = await start();
  await stored.write("note", "stored");
  await stored.pause();
  await loseSandbox(first);
  const running = Session.of(stack, stack.internal, await retrying(() => stack.internal.post("/sessions")));

  const expectRefusals = async (cause: RegExp) => {
    const kept = await bucket.objects().catch(() => []);
    await running.run("echo more >> note");
    for (const refused of [
      await running.post("/pause"),
      await running.as(paying).post("/snapshots"),
      await paying.post("/sessions"),
      await stored.post("/resume"),
    ]) {
      expectProblem(refused, 503, "store_unavailable");
    }
    assert.match(stack.logs()["gateway.log"], cause);
    expectFields(await stored.about(), { state: "paused" });
    assert.deepEqual(await bucket.objects().catch(() => []), kept);
  };
  const giveGateway = async (secretKey: string) => {
    writeFileSync(String(store.secret_key_file), secretKey);
    await stack.kill("gateway");
    await stack.ready();
  };
  await giveGateway("0".repeat(40));
  await expectRefusals(/SignatureDoesNotMatch/);
  await giveGateway(bucket.secretKey);
  await bucket.stop();
  await expectRefusals(/Connection refused|connect/i);
  await bucket.start();

  ok(await retrying(() => stored.post("/resume")));
  assert.equal(await stored.read("note"), "stored");
  ok(await retrying(() => running.post("/pause")));
  await running.resume();
  assert.equal(await running.read("note"), "more\nmore\n");
  await expectCharges(wallet);
  await Promise.all([stored.stop(), running.stop()]);
  await expectEmptyBucket();
});

test("a session and a snapshot come back from the manual's copy of a bucket", async () => {
  const variables = { ...bucket.rcloneVariables, BUCKET: "s3:saves", TOOLS: dirname(await testTool("rclone")) };
  const follow = async (script: string) => {
    const { exitCode, stderr } = await shell(stack.folder, `PATH=$TOOLS:$PATH\n${script}`, { variables });
    assert.equal(exitCode, 0, stderr);
  };
  const { session, first } = await start();
  const tree = await plantTree(session);
  const { snapshotId } = ok(await session.post("/snapshots"));
  await session.pause();
  await follow(commandsIn("docs/backup.md", 'rclone copy "$BUCKET"'));

  await follow('rclone delete "$BUCKET"');
  await expectEmptyBucket();
  await loseSandbox(first);
  await waitFor("its save to be missed", async () => (await session.post("/resume")).json.code === "store_unavailable");

  await follow(commandsIn("docs/backup.md", "rclone copy backup/bucket"));
  ok(await retrying(() => session.post("/resume")));
  const fork = Session.of(stack, stack.internal, await retrying(() => stack.internal.post("/sessions", { snapshot: snapshotId })));
  for (const each of [session, fork]) {
    assert.equal(await treeOf(each), tree);
    await each.stop();
  }
  ok(await stack.internal.send(`/snapshots/${snapshotId}`, { method: "DELETE" }));
  await expectEmptyBucket();
});

for (const launcher of ["namespaces", "gvisor"]) {
  test(`${launcher}: an executor that drains hands its session to the other, with the same tree`, async (t) => {
    await useExecutors(launcher);
    const { session, first, second } = await start();
    t.after(() => first.start());
    const tree = await plantTree(session);
    const { expiresAt } = await session.about();

    assert.equal(await first.stop(), 0);

    const paused = await session.about();
    expectFields(paused, { state: "paused", pausedBy: "server" });
    const objects = await bucket.objects();
    assert.ok(objects.length > 0);
    for (const name of objects) assert.match(name, new RegExp(`^${session.id}/\\d+-[0-9a-f]{64}$`));
    const moved = await retrying(() => session.exec("true"));
    expectResult(moved, { resumed: { savedAt: paused.savedAt, processesKept: false } });
    expectFields(await stack.verify({ command: "true" }, moved, "sandbox_exec"), { launcher });
    assert.equal(await sandboxesOf(second), 1);
    assert.equal(await treeOf(session), tree);
    assert.ok(Date.parse(String((await session.about()).expiresAt)) >= Date.parse(String(expiresAt)));
    await session.stop();
    await expectEmptyBucket();
  });

  test(`${launcher}: an executor that thaws after its session has moved changes nothing`, async (t) => {
    await useExecutors(launcher);
    const { session, first, second } = await start();
    t.after(() => first.thaw());
    await session.write("note", "saved\n");
    await session.pause();
    await session.resume();
    // Its sandbox is not frozen with it, and goes on changing files.
    await session.spawn("while :; do echo stale >> trail; sleep 0.2; done");

    first.freeze();
    await waitFor("the session to be given up", async () => (await session.about()).state === "paused");
    const told = await session.exec("true");
    expectProblem(told, 409, "session_rolled_back");
    expectFields(told.json, { cause: "executor_lost" });
    ok(await retrying(() => session.post("/resume")));
    assert.equal(await session.run("rm -f trail; echo moved >> note; cat note"), "saved\nmoved\n");
    const { savedAt } = await session.pause();

    first.thaw();
    await waitFor("the old sandbox to close", async () => (await first.metric("tollbox_executor_session_places")) && !(await sandboxesOf(first)));
    await loseSandbox(second);

    expectFields(ok(await retrying(() => session.post("/resume"))), { savedAt, processesKept: false });
    assert.equal(await session.run("ls; cat note"), "note\nsaved\nmoved\n");
    await session.stop();
    await expectEmptyBucket();
  });
}
