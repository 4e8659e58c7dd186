// A command may be as long as a file that a model writes, on every door.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";

import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";

import { expectFields, expectProblem, expectResult, runJobByGrpc, useStack } from "./harness/index.ts";
import { connect2025, expectAnswer } from "./harness/mcp.ts";
import { Session } from "./harness/sessions.ts";

const rule = { deny_if: [{ conditions: [{ path: "args.command", op: "contains", value: "forbidden" }] }] };
const policy = { version: "1", default: "allow", tools: { exec: rule, sandbox_code: {} } };
const stack = await useStack({ policy, config: { local: { first_call: false } } });
const mebibyte = 1 << 20;

/** A command of just that many bytes, which writes a file, and what it must print. */
function hereDocument(bytes: number) {
  const start = "cat >file <<'END'\n";
  const end = "\nEND\nsha256sum <file; echo $0 $# $LINENO; cat";
  const line = "a 'b' \"c\" $(d) `e` ${1} \\ \u0001 é 語 🙂 and a little more text, as a file would have\n";
  const room = bytes - Buffer.byteLength(start + end);
  const lines = Math.floor(room / Buffer.byteLength(line));
  const text = line.repeat(lines) + "x".repeat(room - lines * Buffer.byteLength(line));
  const digest = createHash("sha256").update(`${text}\n`).digest("hex");
  return {
    request: { command: start + text + end, stdin: "input", timeout_ms: 60_000 },
    printed: { exitCode: 0, stdout: `${digest}  -\nbash 0 ${lines + 4}\ninput`, stderr: "" },
  };
}

const { request, printed } = hereDocument(mebibyte);

test("a policy's rule sees the end of a long command", async () => {
  const command = `${hereDocument(mebibyte - 20).request.command} # forbidden`;
  expectProblem(await stack.internal.exec({ command }), 403, "denied");
  assert.equal(stack.runs, 0);
});

test("one byte more is refused for free", async () => {
  const reply = await stack.http.exec({ command: `${request.command} ` });
  expectProblem(reply, 400, "invalid_request", /command must be at most 1048576 bytes/);
});

test("MCP, gRPC and the command line take 1 MiB", async () => {
  const key = stack.about.internalApiKey;
  const mcp = await connect2025(stack, { key });
  expectAnswer((await mcp.callTool({ name: "exec", arguments: request })) as CallToolResult, printed);
  await mcp.close();
  expectFields((await runJobByGrpc(stack.about.grpcAddress, "exec", request, { "x-api-key": key })).json, printed);
  const file = stack.file("request.json", request);
  const called = await stack.cli("call", "exec", `@${file}`);
  assert.equal(called.exitCode, 0, called.stderr);
  expectFields(JSON.parse(called.stdout) as Record<string, unknown>, printed);
});

for (const launcher of ["namespaces", "gvisor"]) {
  test(`${launcher}: a long command runs as a short one does, alone and in a session`, async () => {
    if (launcher !== "namespaces") await stack.restart({ executor: { launcher } });
    // The kernel's limit on one argument lies between the first two.
    for (const bytes of [(128 << 10) - 1, 128 << 10, mebibyte]) {
      const each = hereDocument(bytes);
      const reply = await stack.internal.exec(each.request);
      expectResult(reply, each.printed);
      await stack.verify(each.request, reply);
    }
    const session = await Session.start(stack, stack.internal);
    expectResult(await session.exec(request), printed);
    expectFields(await session.ended(await session.spawn(request.command, { ...request, background: true })), printed);
    expectResult(await session.cell(`"${"x".repeat(mebibyte - 20)}".length`, { language: "javascript" }), {
      results: [{ text: String(mebibyte - 20) }],
    });
    await session.stop();
  });
}
