// POST /v1/sandbox/execute, on real gVisor.

import assert from "node:assert/strict";
import { createHash, randomUUID } from "node:crypto";
import { test } from "node:test";

import canonicalize from "canonicalize";

import {
  decodeHeader,
  expectCharges,
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectReplay,
  expectResult,
  type Reply,
  retrying,
  useStack,
} from "./harness/index.ts";

const stack = await useStack();

type Json = Record<string, unknown>;

const route = "/v1/sandbox/execute";
const short = {
  cpuMillis: 5000,
  wallTimeMs: 10_000,
  memoryBytes: 256 << 20,
  processes: 16,
  diskBytes: 64 << 20,
  outputBytes: 65_536,
  artifactBytes: 1 << 20,
};
const standard = {
  cpuMillis: 30_000,
  wallTimeMs: 60_000,
  memoryBytes: 512 << 20,
  processes: 64,
  diskBytes: 1 << 30,
  outputBytes: 1 << 20,
  artifactBytes: 1 << 20,
};

const encode = (text: string) => Buffer.from(text).toString("base64");
const decode = (text: unknown) => Buffer.from(String(text), "base64").toString();
const sha256 = (text = "") => createHash("sha256").update(text).digest("hex");
const node = (code: string, limits = {}) => ({
  runtime: "node",
  code,
  limits: { ...short, ...limits },
});
const keyed = (key: string = randomUUID()) => stack.http.with({ "Idempotency-Key": key });

function outputOf(reply: Reply): Json {
  expectResult(reply, { productId: "sandbox.run", state: "RECEIPTED" });
  const { output } = reply.json.result as { output: Json };
  return { ...output, stdout: decode(output.stdoutBase64), stderr: decode(output.stderrBase64) };
}

async function expectOutput(request: object, fields: object) {
  expectFields(outputOf(await stack.internal.post(route, request)), fields);
}

const totalling = {
  runtime: "node",
  code: `const fs = require("node:fs");
const rows = fs.readFileSync("in/sales.csv", "utf8").trim().split("\\r\\n").slice(1);
const total = rows.reduce((sum, row) => sum + Number(row.split(",")[1]), 0);
fs.writeFileSync("total.json", JSON.stringify({ total }));`,
  files: [{ path: "in/sales.csv", contentBase64: encode("item,price\r\ntea,3\r\ncafé,4\r\n") }],
  artifactPaths: [{ path: "total.json", filename: "sales.json", mimeType: "application/json" }],
};

for (const [classId, limits, requestedLimits, cents] of [
  ["sandbox.short", short, short, 1],
  ["sandbox.standard", undefined, standard, 6],
] as const) {
  test(`${classId}: a CSV goes in, JSON comes out, and the repeat is free`, async () => {
    const wallet = await stack.wallet();
    const [client, request] = [await wallet.stockClient(keyed()), { ...totalling, limits }];
    const reply = await client.post(route, request);
    const content = `{"total":7}`;
    const file = { bytes: 11, sha256: sha256(content), contentBase64: encode(content) };
    expectFields(outputOf(reply), {
      kind: "execution",
      sessionState: "destroyed",
      exitCode: 0,
      artifacts: [{ ...totalling.artifactPaths[0], ...file }],
    });

    const entry = await stack.verify(request, reply, "sandbox.run");
    expectFields(entry, { launcher: "gvisor", network: false });
    expectFields(reply.json.execution as Json, {
      classId,
      requestedLimits,
      runtime: { isolation: "gvisor", imageDigest: entry.image, network: false },
      cleanup: { state: "destroyed" },
    });
    const { receiptHash, ...receipt } = reply.json.receipt as Json;
    const reference = String(decodeHeader(reply.headers.get("payment-response")).transaction);
    assert.equal(receiptHash, `sha256:${sha256(canonicalize(receipt))}`);
    expectFields(receipt, {
      receiptId: /^rcpt_[0-9a-f]{32}$/,
      customerCharge: { asset: "USDC", amountAtomic: `${cents}0000`, decimals: 6 },
      settlement: { status: "settled", reference, referenceHash: `sha256:${sha256(reference)}` },
    });

    const again = await client.post(route, request);
    expectReplay(again, reply);
    assert.deepEqual(again.json.receipt, reply.json.receipt);
    assert.equal(again.headers.get("idempotency-replayed"), "true");
    assert.equal(stack.runs, 1);
    await expectCharges(wallet, cents);
  });
}

test("the 402's body holds the v2 offer, at the price of the request's class", async () => {
  for (const [request, amount] of [
    [node("1"), "10000"],
    [node("1", { processes: 17 }), "60000"],
    [{}, "60000"],
  ] as const) {
    const reply = await stack.http.post(route, request);
    expectProblem(reply, 402, "payment_required");
    expectFields(reply.json, decodeHeader(reply.headers.get("payment-required")));
    expectFields((reply.json.accepts as Json[])[0] ?? {}, { amount, network: "eip155:84532" });
  }
});

test("only a key of 22 characters and the same body replay with no credential", async () => {
  const wallet = await stack.wallet();
  const request = { command: ["true"], limits: short };
  const [long, brief] = [keyed(randomUUID().slice(0, 22)), keyed(randomUUID().slice(0, 21))];
  const first = await long.with(await wallet.sign()).post(route, request);
  expectResult(await brief.with(await wallet.sign()).post(route, request));
  expectResult(await long.with(await (await stack.wallet()).sign()).exec({ command: "true" }));

  expectReplay(await long.post(route, request), first);
  expectProblem(await brief.post(route, request), 402, "payment_required");
  expectProblem(await keyed().post(route, request), 402, "payment_required");
  expectProblem(await long.post(route, node("1")), 402, "payment_required");
  expectProblem(await long.exec({ command: "true" }), 402, "payment_required");
  expectProblem(await long.with(await wallet.sign()).post(route, node("1")), 409, "conflict");
  assert.equal(stack.runs, 3);
});

test("a key alone does not get a result that was never paid for", async () => {
  const wallet = await stack.wallet();
  const [client, request] = [keyed(), { command: ["true"], limits: short }];
  const trap = stack.taps.payment.drop("before", "Capture");
  const unpaid = await client.with(await wallet.sign()).post(route, request);
  expectProblem(unpaid, 503, "settlement_unknown");
  assert.equal(stack.runs, 1);
  trap.lift();
  expectProblem(await client.post(route, request), 402, "payment_required");
  await expectCharges(wallet);
});

test("a key alone finishes a job whose capture had begun", async () => {
  const wallet = await stack.wallet();
  const [client, request] = [keyed(), { command: ["echo", "hi"], limits: short }];
  const trap = stack.taps.payment.drop("after", "Capture");
  const lost = await client.with(await wallet.sign()).post(route, request);
  expectProblem(lost, 503, "settlement_unknown");
  trap.lift();
  expectFields(outputOf(await retrying(() => client.post(route, request))), { stdout: "hi\n" });
  assert.equal(stack.runs, 1);
  await expectCharges(wallet, 1);
});

test("what cannot qualify is refused before any offer or payment", async () => {
  const wallet = await stack.wallet();
  for (const client of [stack.http, stack.http.with(await wallet.sign())]) {
    for (const [path, request, detail] of [
      [route, { ...node("1"), runtime: "ruby" }, /^runtime must be/],
      [route, { ...node("1"), network: true }, /network.* is not a known field/],
      [route, { ...node("1"), image: "alpine" }, /^image must be one of .*default/],
      [route, node("1", { wallTimeMs: 60_001 }), /^limits.wallTimeMs must be at most 60000/],
      [`${route}?class=short`, node("1"), /no query/],
      ["/exec", { command: "true", image: "alpine" }, /^image must be one of/],
    ] as const) {
      expectProblem(await client.post(path, request), 400, "invalid_request", detail);
    }
  }
  assert.equal(stack.taps.payment.count("Hold"), 0);
  await expectNothingHappened(stack, wallet);
});

test("Node has threads and WebAssembly in the short class", async () => {
  const fine = { exitCode: 0, stderr: "" };
  await expectOutput(node("await fs.promises.readdir('.')"), fine);
  await expectOutput(node("await fs.promises.readdir('.')", { processes: 1 }), fine);
  await expectOutput(node("new WebAssembly.Memory({initial: 1})"), fine);
});

test("code of the greatest length gets its arguments and its input", async () => {
  const given = { args: ["-a", "b c"], stdinBase64: encode("in"), limits: short };
  for (const [runtime, line] of [
    ["node", "console.log(process.argv.slice(1).join(), fs.readFileSync(0, 'utf8'))"],
    ["python", "import sys; print(','.join(sys.argv[1:]), input())"],
  ] as const) {
    const code = line.padStart(262_144, "\n");
    await expectOutput({ runtime, code, ...given }, { exitCode: 0, stdout: "-a,b c in\n" });
  }
});

test("a limit that stops the job is named, and the output so far is kept", async () => {
  const printing = node("for (;;) console.log('12345678')", { outputBytes: 4 });
  await expectOutput(printing, { limitExceeded: "output", stdout: "1234", truncated: true });
  const waiting = node("setInterval(() => {}, 1000)", { wallTimeMs: 100 });
  await expectOutput(waiting, { limitExceeded: "wall_time", exitCode: 124 });
  await expectOutput(node("for (;;);", { cpuMillis: 200 }), { limitExceeded: "cpu" });
  const growing = node("Buffer.alloc(200 << 20, 1)", { memoryBytes: 64 << 20 });
  await expectOutput(growing, { limitExceeded: "memory" });
});

test("the least of every limit gives an outcome, not a server error", async () => {
  const least = { memoryBytes: 16 << 20, processes: 1, diskBytes: 1 << 20, artifactBytes: 1 };
  const limits = { ...short, ...least };
  await expectOutput({ command: ["echo", "hi"], limits }, { stdout: "hi\n" });
  await expectOutput({ runtime: "python", code: "print(1)", limits }, { kind: "execution" });
  await expectOutput(node("1", least), { kind: "execution" });
});

test("a failing command is charged, and an empty artifact is returned", async () => {
  const wallet = await stack.wallet();
  const command = ["sh", "-c", ": >empty; exit 3"];
  const request = { command, artifactPaths: ["empty", "absent"], limits: short };
  const output = outputOf(await stack.http.with(await wallet.sign()).post(route, request));
  expectFields(output, { exitCode: 3, missingArtifacts: { absent: "it does not exist" } });
  expectFields((output.artifacts as Json[])[0] ?? {}, { path: "empty", bytes: 0 });
  await expectCharges(wallet, 1);
});

test("GET /images gives the digest that receipts name, and the packages", async () => {
  const request = { command: "true" };
  const { image } = await stack.verify(request, await stack.internal.exec(request));
  const images = (await stack.http.get("/images")).json.images as Json[];
  const listed = images.find(({ name }) => name === "default");
  assert.equal(listed?.digest, image);
  expectFields(listed?.packages as Json, { python: /^3\.12\./, nodejs: /^22\./ });
});

test("the command line pays for it, and verifies it", async () => {
  const saved = stack.file("run.json", "");
  const called = await stack.cli("call", "sandbox.run", JSON.stringify(node("1")), "--save", saved);
  assert.equal(called.exitCode, 0, called.stderr);
  assert.match(called.stdout, /"amountAtomic": "10000"/);
  const verified = await stack.cli("verify", saved);
  assert.equal(verified.exitCode, 0, verified.stderr);
});

test("where the operator allows a network, a shell job is paid first, and this has none", async () => {
  await stack.restart({ executor: { network: "packages" } });
  const client = await (await stack.wallet()).stockClient(stack.http);
  const request = { command: ["true"], limits: short };
  const isolated = await client.post(route, request);
  expectFields(await stack.verify(request, isolated, "sandbox.run"), { network: false });
  assert.equal(stack.taps.executor.count("ReserveSandbox"), 0);

  const trap = stack.taps.payment.drop("before", "Capture");
  expectProblem(await client.exec({ command: "true" }), 503, "settlement_unknown");
  assert.equal(stack.runs, 1, "the shell job ran before its capture");
  trap.lift();
  const connected = await client.exec({ command: "true" });
  expectFields(await stack.verify({ command: "true" }, connected), { network: true });
});

test("without gVisor it makes no offer, and still gives what was paid for", async () => {
  const [key, request] = [randomUUID(), node("1")];
  const paid = await keyed(key).with(await (await stack.wallet()).sign()).post(route, request);
  await stack.restart({ executor: { runsc: stack.file("not-runsc", "") } });

  const wallet = await stack.wallet();
  const refusals = [
    await stack.http.post(route, {}),
    await stack.http.post(route, request),
    await stack.http.with(await wallet.sign()).post(route, request),
    await stack.internal.post(route, request),
  ];
  for (const reply of refusals) {
    expectProblem(reply, 503, "unavailable", /gvisor.*runsc/is);
    assert.equal(reply.headers.get("payment-required"), null);
    assert.equal(reply.json.accepts, undefined);
  }
  expectReplay(await keyed(key).post(route, request), paid);
  assert.equal(stack.runs, 1);
  await expectCharges(wallet);
  expectResult(await stack.internal.exec({ command: "true" }), { success: true });
});
