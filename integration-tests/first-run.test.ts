// What a newcomer meets: `tollbox up` with no config, the stock clients, grpcurl and the CLI.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";

import {
  cent,
  decodeHeader,
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  grpcurl,
  randomJob,
  readMetrics,
  runJobByGrpc,
  services,
  settlementOf,
  useStack,
  waitFor,
} from "./harness/index.ts";

const stack = await useStack({ plain: true });
const { about, chain, http } = stack;

const hashHello = {
  command: `python3 -c "import hashlib; print(hashlib.sha256(b'hello').hexdigest())"`,
};
const helloDigest = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";

test("start-up makes one paid call, and says that there is no policy", async () => {
  assert.match(stack.output, /Paid \$0\.01 .* got 42\n\s+Verified its receipt/);
  assert.match(stack.output, /no policy/);
  assert.equal(await chain.balanceOf(about.payTo), cent);
  assert.equal(statSync(`${stack.dataFolder}/local.json`).mode & 0o777, 0o600);
});

test("start-up warns only of what a newcomer can change", () => {
  const warnings = stack.output.split("\n").filter((line) => /warning|^[EW]\d{4} /i.test(line));
  // The second depends on the machine, and says what to do.
  assert.deepEqual(warnings.filter((line) => !/set iam\.policy_file|WITHOUT CGROUPS/.test(line)), []);
});

for (const [name, stockClient, resultHeader, network] of [
  ["@x402/fetch", "stockClient", "payment-response", "eip155:84532"],
  ["x402-fetch", "stockClientV1", "x-payment-response", "base-sepolia"],
]) {
  test(`the unmodified ${name} pays a cent and gets the digest`, async () => {
    const wallet = await stack.wallet();
    const before = await chain.balanceOf(about.payTo);

    const reply = await (await wallet[stockClient](http)).exec(hashHello);

    expectResult(reply, { success: true, exitCode: 0, stdout: `${helloDigest}\n`, stderr: "" });
    expectResult(reply, { paymentProtocol: "x402", charged: true, replayed: false });
    assert.equal(await chain.balanceOf(about.payTo), before + 10_000n);
    const [{ transaction }] = await wallet.charges();
    const payer = new RegExp(wallet.address, "i");
    const settled = decodeHeader(reply.headers.get(resultHeader));
    expectFields(settled, { success: true, transaction, network, payer });
    await stack.verify(hashHello, reply);
  });
}

test("grpcurl with the internal key runs a job unpaid, and gets a receipt", async () => {
  const before = await chain.charges();
  const key = { "x-api-key": about.internalApiKey };

  const reply = await runJobByGrpc(about.grpcAddress, "exec", hashHello, key);

  assert.equal(reply.code, "OK", reply.stderr);
  expectFields(reply.json, { stdout: `${helloDigest}\n`, paymentProtocol: "internal" });
  expectFields(reply.json, { charged: false, replayed: false });
  const receipt = await stack.verify(hashHello, reply);
  expectFields(receipt.payment, { protocol: "internal", amount: "0" });
  assert.deepEqual(await chain.charges(), before);
});

test("gRPC errors start with the same codes as over REST", async () => {
  const key = { authorization: `Bearer ${about.internalApiKey}` };
  for (const [operation, args, metadata, code, stderr] of [
    ["exec", hashHello, {}, "FailedPrecondition", /payment_required: /],
    ["exec", hashHello, { "x-api-key": "wrong" }, "Unauthenticated", /invalid_api_key: /],
    ["exec", { command: 1 }, key, "InvalidArgument", /invalid_request: .*command/],
    ["bash", {}, key, "PermissionDenied", /denied: /],
  ]) {
    const reply = await runJobByGrpc(about.grpcAddress, operation, args, metadata);
    expectFields(reply, { code, stderr });
  }
});

test("the admin API takes an admin key, and only on its own port", async () => {
  const status = (address, key) =>
    grpcurl(address, "tollbox.admin.v1.AdminService/GetStatus", {}, key && { "x-api-key": key });

  const { json } = await status(about.adminAddress, about.adminApiKey);

  const serving = json.services.filter((service) => service.serving).map(({ name }) => name);
  assert.deepEqual(serving, ["payment", "iam", "executor", "ledger"]);
  assert.equal((await status(about.adminAddress)).code, "Unauthenticated");
  assert.equal((await status(about.adminAddress, about.internalApiKey)).code, "PermissionDenied");
  assert.notEqual((await status(about.grpcAddress, about.adminApiKey)).code, "OK");
});

test("every service answers gRPC health checks, by reflection", async () => {
  for (const service of services) {
    const socket = `unix://${stack.dataFolder}/run/${service}.sock`;
    const address = service === "gateway" ? about.grpcAddress : socket;
    const reply = await grpcurl(address, "grpc.health.v1.Health/Check", {});
    assert.deepEqual(reply.json, { status: "SERVING" }, `${service}: ${reply.stderr}`);
  }
});

test("/metrics is on each service's private port, and not on the public one", async () => {
  for (const service of services) {
    const text = await readMetrics(about.metricsUrls[service]);
    assert.match(text, new RegExp(`^tollbox_${service}_`, "m"));
  }
  expectProblem(await http.get("/metrics"), 404, "not_found");
  expectProblem(await stack.internal.get("/metrics"), 404, "not_found");
});

test("`tollbox call` pays, and `tollbox verify` accepts what it saved", async () => {
  const saved = `${stack.folder}/job.json`;
  const before = await chain.balanceOf(about.payTo);

  const called = await stack.cli("call", "exec", JSON.stringify(hashHello), "--save", saved);

  expectFields(called, { exitCode: 0, stdout: new RegExp(helloDigest) });
  assert.equal(await chain.balanceOf(about.payTo), before + cent);
  expectFields(await stack.cli("verify", saved), { exitCode: 0, stdout: /Verified 0x/ });
});

test("each service logs a job's id, and none logs a key, a payment or the job's data", async () => {
  const wallet = await stack.wallet();
  const request = { command: "echo private-output", env: { TOKEN: "private-variable" } };
  const reply = await http.with(await wallet.sign()).exec(request);
  await http.with(await wallet.sign({ value: 1n, version: 1 })).exec(request);
  await http.with({ Authorization: "Bearer a-key-with-one-mistyped-letter" }).exec(request);
  await stack.internal.exec(randomJob());
  await settlementOf(stack, reply);
  await expectCharges(wallet, 1);

  for (const service of services) {
    await waitFor(`the job in ${service}.log`, () =>
      stack.logs()[`${service}.log`].includes(reply.json.jobId),
    );
  }
  assert.ok(stack.logs()["gateway.log"].includes(reply.headers.get("x-request-id")));
  for (const [name, text] of Object.entries(stack.logs())) {
    assert.deepEqual(stack.secrets.foundIn(text), [], name);
    assert.doesNotMatch(text, /private-output|private-variable/, name);
  }
});

test("a service that is killed starts again, and the others find it", async () => {
  const client = await (await stack.wallet()).stockClient(http);
  for (const service of services) {
    await stack.kill(service);
    await stack.ready();
    expectResult(await client.exec(randomJob()), { success: true, charged: true });
  }
});
