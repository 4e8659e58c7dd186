// Runs the commands of the manual's reference pages, as they are written, beside a stack in ./data.

import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { GvisorMirror } from "./harness/gvisor-mirror.ts";
import { useStack } from "./harness/index.ts";
import { blocksOf, linesOf } from "./harness/manual.ts";
import { checkout, shell } from "./harness/shell.ts";

// The other pages' commands need more than this stack, and run in their topics' own tests.
const runHere = ["api", "cli", "install", "policy", "receipts", "sessions", "tools"].map((name) => `docs/${name}.md`);

const notRunHere = [
  // package.test.ts and setting-up.test.ts run what these do.
  /^(scripts\/package|tar |tollbox-[\d.]+\/)/,
  // It needs a terminal. session-command.test.ts has it.
  /^tollbox shell/,
];

const stack = await useStack({ plain: true });
const { about, folder } = stack;

// What the pages take their reader to have.
const request = { command: "echo hi" };
const reply = await stack.internal.exec(request);
const { id: keyId } = JSON.parse((await stack.cli("keys", "create", "old", "--json")).stdout);
const files = {
  "request.json": request,
  "reply.json": reply.text,
  "proof.json": (await stack.http.get(`/proofs/${reply.json.proofHash}`)).text,
  "verify.mjs": blocksOf("docs/receipts.md", "js")[0],
  "policy.yaml": blocksOf("docs/policy.md", "yaml")[0],
  "log.pub": about.logKey,
  "app.js": "console.log(process.argv)",
  "sales.csv": "pears,2\napples,3\n",
  "data.csv": "b\na\n",
  "report.py": "open('report.txt', 'w').write(open('sales.csv').read())",
};
for (const [name, content] of Object.entries(files)) stack.file(name, content);
for (const name of ["agent.yaml", "stricter.yaml"]) {
  copyFileSync(join(checkout, "examples/policies/coding-agent.yaml"), join(folder, name));
}
const variables = {
  ...(await GvisorMirror.start()).variables,
  ID: reply.json.jobId,
  PROOF_HASH: reply.json.proofHash,
  LOG_KEY: about.logKey,
  URL: about.gatewayUrl,
  KEY: about.internalApiKey,
  WALLET: about.gasAddress,
  XDG_STATE_HOME: join(folder, "state"),
};
const standIns = [
  [/https:\/\/tollbox\.example(?![/\w])|http:\/\/127\.0\.0\.1:8402|\$TOLLBOX_URL/g, about.gatewayUrl],
  ["https://your-node.example", about.rpcUrl],
  ["key_0123456789abcdef", keyId],
  // A refusal must fail the test.
  [/\bcurl /g, "curl --fail-with-body "],
];

for (const page of runHere) {
  test(`the commands of ${page} work`, async () => {
    const lines = blocksOf(page, "sh|bash").flatMap(linesOf);
    const kept = lines.filter((line) => !notRunHere.some((pattern) => pattern.test(line)));
    const script = standIns.reduce((text, [from, to]) => text.replaceAll(from, to), kept.join("\n"));
    assert.doesNotMatch(script, /https?:\/\/(?!127\.0\.0\.1)/, "nothing may leave this machine");
    const { exitCode, stderr } = await shell(folder, `set -x\n${script}`, { variables, timeoutMs: 200_000 });
    assert.ok(kept.length > 0);
    assert.equal(exitCode, 0, stderr.slice(-2000));
  });
}

test("the manual's verifier accepts a session's receipts", async () => {
  const started = await stack.internal.post("/sessions", {});
  const session = stack.internal.with({ "X-Session-Token": started.json.sessionToken });
  const jobs = [{ sent: {}, got: started }];
  const requests = { exec: request, extend: {}, code: { code: "6 * 7" }, ports: { port: 8000 }, snapshots: {} };
  for (const [route, sent] of Object.entries(requests)) {
    jobs.push({ sent, got: await session.post(`/sessions/${started.json.sessionId}/${route}`, sent) });
  }
  for (const { sent, got } of jobs) {
    stack.file("sent.json", JSON.stringify(sent));
    stack.file("got.json", got.text);
    stack.file("proved.json", (await stack.http.get(`/proofs/${got.json.proofHash}`)).text);
    const script = 'node verify.mjs "$LOG_KEY" sent.json got.json proved.json';
    const { exitCode, stderr } = await shell(folder, script, { variables });
    assert.equal(exitCode, 0, stderr);
  }
});
