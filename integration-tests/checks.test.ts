// Outside checks: a real Cerbos, and stand-ins for the hosted pre-execution stack.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after, test } from "node:test";

import {
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectResult,
  retrying,
  useStack,
  waitFor,
} from "./harness/index.ts";
import {
  administer,
  createKey,
  entryOf,
  inCheckout,
  readFromCheckout,
  reloading,
  withTimeLeft,
} from "./harness/policies.ts";
import { freePort, listen } from "./harness/ports.ts";
import { Session } from "./harness/sessions.ts";

const folder = mkdtempSync(join(tmpdir(), "tollbox-checks-"));
const checksFile = join(folder, "checks.yaml");
writeFileSync(checksFile, "checks: []");
writeFileSync(join(folder, "ep.key"), "ep-secret-0123\r\n");
const stack = await useStack({ config: { iam: { checks_file: checksFile } } });

/** Puts an example in force, with its services at `address`. */
function useExample(name, address) {
  const text = readFromCheckout(`examples/checks/${name}`).replaceAll(/127\.0\.0\.1:\d+/g, address);
  return reloading(stack, () => writeFileSync(checksFile, text));
}

const steps = [
  {
    name: "memguard",
    path: "/x402/memguard",
    yes: { drift_detected: false, corruption_detected: false },
    no: { drift_detected: true, corruption_detected: false },
  },
  { name: "noleak", path: "/x402/noleak", yes: { clean: true }, no: { clean: false } },
  { name: "ep-agentiam", path: "/ep/validate", yes: { valid: true }, no: { valid: false } },
  { name: "riskoracle", path: "/risk/check", yes: { riskScore: 0.3 }, no: { riskScore: 0.31 } },
];

let asked = [];
let misbehave = {};
const standIns = createServer(async (request, response) => {
  const step = steps.find(({ path }) => path === request.url);
  asked.push({ name: step.name, headers: request.headers, body: await json(request) });
  if (misbehave[step.name]) misbehave[step.name](response);
  else response.end(JSON.stringify(step.yes));
});
const standInAddress = await listen(standIns);
after(() => {
  standIns.close().closeAllConnections();
  rmSync(folder, { recursive: true });
});

function execWhile(behaviour, client = stack.internal) {
  [asked, misbehave] = [[], behaviour];
  return client.exec({ command: "echo hi", env: { TOKEN: "hunter2" }, agentId: "typed" });
}

const verdicts = (count, last) =>
  steps.slice(0, count).map(({ name }, i) => ({ name, verdict: i + 1 < count ? "allow" : last }));

test("the four checks are asked in order, and each verdict is in the receipt", async () => {
  await useExample("pre-execution.yaml", standInAddress);
  const wallet = await stack.wallet();
  const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
  const reply = await execWhile({}, stack.http.with(await wallet.sign()).with({ traceparent }));

  expectResult(reply, { stdout: "hi\n" });
  assert.equal(asked[0].headers.traceparent, traceparent);
  assert.deepEqual((await entryOf(stack, reply)).decision.checks, verdicts(4, "allow"));
  assert.equal(asked[1].body.context.command, "echo hi");
  assert.equal(asked[2].headers["x-agent-key"], "ep-secret-0123");
  expectFields(asked[2].body, {
    agent_id: `wallet:${wallet.address.toLowerCase()}`,
    proposal_id: reply.json.jobId,
    amount_usd: 0.01,
  });
  assert.doesNotMatch(JSON.stringify(asked), /hunter2|typed/);
});

test("the chain stops at the first refusal", async () => {
  for (const [index, { name, no }] of steps.entries()) {
    const reply = await execWhile({ [name]: (response) => response.end(JSON.stringify(no)) });
    expectProblem(reply, 403, "denied", new RegExp(name));
    assert.equal(asked.length, index + 1);
    const { kind, decision } = await entryOf(stack, reply);
    assert.deepEqual([kind, decision.checks], ["denial", verdicts(index + 1, "deny")]);
  }
  assert.equal(stack.runs, 0);
});

test("a check that gives no verdict is 503, free, and logged as a fault", async () => {
  const wallet = await stack.wallet();
  const paying = stack.http.with(await wallet.sign());
  for (const noleak of [
    () => "never answers",
    (response) => response.destroy(),
    (response) => response.writeHead(500).end('{"clean": true}'),
    (response) => response.writeHead(307, { Location: "/ep/validate" }).end(),
    (response) => response.end("<html>"),
    (response) => response.end('{"clean": "true"}'),
  ]) {
    const reply = await execWhile({ noleak }, paying);
    expectProblem(reply, 503, "unavailable", /noleak/);
    const { kind, decision } = await entryOf(stack, reply);
    assert.deepEqual([kind, decision.checks], ["fault", verdicts(2, "error")]);
  }
  await expectNothingHappened(stack, wallet);
  assert.doesNotMatch(Object.values(stack.logs()).join(), /ep-secret/);
  expectResult(await execWhile({}, paying), { charged: true });
});

test("a refusal takes no count, and a caller over a limit reaches no check", async () => {
  const policy = { version: "1", default: "allow", all_tools: { rate_limit: "1/day" } };
  const { client } = await createKey(stack, "once", "--policy", stack.file("once.json", policy));
  await withTimeLeft(86_400, 30);
  const noleak = (response) => response.end('{"clean": false, "threats": ["injection"]}');
  expectProblem(await execWhile({ noleak }, client), 403, "denied", /injection/);
  expectResult(await execWhile({}, client));
  expectProblem(await execWhile({}, client), 429, "rate_limited");
  assert.deepEqual(asked, []);
});

test("a check on exec is asked about every command, and code that has none is refused", async () => {
  const check = {
    name: "risk",
    type: "http",
    url: `http://${standInAddress}/risk/check`,
    tools: ["exec"],
    request: { what: "${args.command}" },
    allow_if: [{ path: "riskScore", op: "lte", value: 0.1 }],
  };
  await reloading(stack, () => writeFileSync(checksFile, JSON.stringify({ checks: [check] })));
  [asked, misbehave] = [[], {}];
  const session = await Session.start(stack, stack.internal);
  for (const reply of [
    await session.exec("rm x"),
    await stack.internal.post("/v1/sandbox/execute", { command: ["rm", "a b"] }),
    await stack.internal.post("/tools/tool_compute_sandbox/run", { python_code: "result = 1" }),
  ]) {
    expectProblem(reply, 403, "denied");
    assert.equal(reply.json.rule, "checks.risk");
  }
  assert.deepEqual(asked.map(({ body }) => body.what), ["rm x", "rm 'a b'"]);
});

const cerbos = join(import.meta.dirname, "node_modules/@cerbos/cerbos-linux-x64/cerbos-linux-x64");
const skip = process.arch !== "x64" && "the pinned Cerbos is for x64";

test("Cerbos allows and denies by argument, and its absence is a fault", { skip }, async (t) => {
  assert.ok(existsSync(cerbos), `${cerbos} is not installed`);
  const address = `127.0.0.1:${await freePort()}`;
  const settings = [
    `server.httpListenAddr=${address}`,
    `server.grpcListenAddr=127.0.0.1:${await freePort()}`,
    "storage.driver=disk",
    `storage.disk.directory=${inCheckout("examples/checks/cerbos")}`,
    "storage.disk.watchForChanges=false",
    "telemetry.disabled=true",
  ];
  const server = spawn(cerbos, ["server", ...settings.map((setting) => `--set=${setting}`)], {
    env: { CERBOS_NO_TELEMETRY: "1", HOME: folder },
    stdio: "ignore",
  });
  t.after(() => server.kill("SIGKILL"));
  const health = () => fetch(`http://${address}/_cerbos/health`).catch(() => undefined);
  await waitFor("Cerbos", async () => (await health())?.ok);
  await useExample("cerbos.yaml", address);

  const allowed = await stack.internal.exec({ command: "echo hello" });
  expectResult(allowed, { stdout: "hello\n" });
  const { decision } = await entryOf(stack, allowed);
  assert.deepEqual(decision.checks, [{ name: "cerbos", verdict: "allow" }]);
  expectProblem(await stack.internal.exec({ command: "echo a; id" }), 403, "denied", /cerbos/);

  server.kill("SIGKILL");
  await once(server, "exit");
  const down = await stack.internal.exec({ command: "echo hello" });
  expectProblem(down, 503, "unavailable", /cerbos/);
  assert.equal((await entryOf(stack, down)).kind, "fault");
  assert.equal(stack.runs, 1);
});

test("a job that is retried after its capture keeps its approval and its checks", async () => {
  await useExample("pre-execution.yaml", standInAddress);
  misbehave = {};
  const policy = { version: "1", default: "allow", tools: { sandbox_start: { action: "require_approval" } } };
  const key = await createKey(stack, "careful", "--policy", stack.file("careful.json", policy));
  const start = () => key.client.with({ "Idempotency-Key": "the one start" }).post("/sessions");
  await administer(stack, "approvals", "approve", (await start()).json.approvalId);
  const lostAnswer = stack.taps.payment.drop("after", "Capture");
  expectProblem(await start(), 503, "unavailable");
  lostAnswer.lift();
  asked = [];

  const { decision } = await entryOf(stack, await retrying(start));

  assert.equal(asked.length, 0);
  assert.deepEqual([decision.approved, decision.checks], [true, verdicts(4, "allow")]);
});
