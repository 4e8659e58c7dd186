// The executor's launchers, pool and images, as a caller meets them.

import assert from "node:assert/strict";
import { chmodSync, copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import {
  cannotChangeUser,
  cent,
  expectCharges,
  expectProblem,
  expectResult,
  programFolder,
  retrying,
  Stack,
  useStack,
  waitFor,
} from "./harness/index.ts";

const notRoot = await cannotChangeUser();
const quiet = { local: { first_call: false } };
const stack = await useStack({ plain: true, config: quiet });
const metric = (name) => stack.metric("executor", `tollbox_executor_${name}`);
const node = { runtime: "node", code: "console.log(os.release())" };
const runNode = (client) => client.post("/v1/sandbox/execute", node);

test("the second job of a kind finds its interpreter waiting", async () => {
  expectResult(await runNode(stack.internal));
  await waitFor("the pool to fill", async () => (await metric("pooled_sandboxes")) === 1);
  expectResult(await runNode(stack.internal));
  assert.equal(await metric('pool_takes_total{result="hit"}'), 1);
});

test("a runtime that cannot start is a 503, costs nothing, and works again once cured", async () => {
  const runsc = join(stack.folder, "runsc");
  copyFileSync(join(programFolder, "../libexec/runsc"), runsc);
  await stack.restart({ executor: { runsc, launcher: "gvisor", pool: 0 } });
  const wallet = await stack.wallet(15);
  const payer = stack.http.with(await wallet.sign({ value: 15n * cent }));
  const python = () => payer.post("/tools/tool_compute_sandbox/run", { python_code: "result = 1" });

  chmodSync(runsc, 0o644);
  expectProblem(await python(), 503, "unavailable");
  await waitFor("the cure to be named", async () => /executor.runsc/.test((await python()).text));
  await expectCharges(wallet);

  chmodSync(runsc, 0o755);
  expectResult(await retrying(python), { result: 1, charged: true });
  await expectCharges(wallet, 15);
});

test("an executor whose default launcher does not work refuses to start", async () => {
  const config = { ...quiet, executor: { launcher: "gvisor", runsc: "/no/such/runsc" } };
  await assert.rejects(Stack.start({ plain: true, config }), /runsc is missing.*executor\.runsc/s);
});

test("gVisor works for an ordinary user", { skip: notRoot }, async () => {
  const own = await Stack.start({ plain: true, asOrdinaryUser: true, config: quiet });
  try {
    const { json } = await runNode(own.internal);
    assert.equal(atob(json.result.output.stdoutBase64), "4.4.0\n");
  } finally {
    await own.close();
  }
});

const skip = !process.env.TOLLBOX_TEST_LONG && "it builds an image: set TOLLBOX_TEST_LONG";

test("an operator's list is locked, built, and chosen by name", { skip }, async () => {
  const locks = join(stack.folder, "locks");
  const images = { small: ["six"], impossible: ["python=2.7"] };
  await stack.restart({ executor: { launcher: "gvisor", images, image_locks: locks } });
  const listed = async (name) =>
    (await stack.http.get("/images")).json.images.find((image) => image.name === name);
  assert.match((await listed("data")).packages.pandas, /^\d/);

  const request = { image: "small", command: "python3 -c 'import six; print(six.PY3)'" };
  let reply = await stack.internal.exec(request);
  while (reply.json.code === "image_building") reply = await stack.internal.exec(request);
  expectResult(reply, { stdout: "True\n" });
  const { image: digest } = await stack.verify(request, reply);
  await waitFor("its digest", async () => (await listed("small")).digest === digest);
  assert.notEqual(digest, (await listed("default")).digest);
  assert.match(readFileSync(join(locks, "image-small.lock"), "utf8"), /^six\[version=.*sha256=/m);

  const broken = await stack.internal.exec({ image: "impossible", command: "true" });
  expectProblem(broken, 503, "unavailable", /could not be built/);
  assert.match(JSON.stringify(stack.logs()), /conda-forge cannot provide/);
});
