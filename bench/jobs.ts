// The calls that are measured. Each knows its right answer.

import assert from "node:assert/strict";
import { hash } from "node:crypto";

import { httpRequest } from "./load/connection.ts";
import type { Call } from "./load/load.ts";

export type Json = Record<string, unknown>;

export interface Job {
  path: string;
  /** As its receipt names it. */
  operation: string;
  body: Json;
  check: (reply: Json) => void;
}

export interface JobCall extends Call {
  job: Job;
}

export function callOf(job: Job, headers: Record<string, string>): JobCall {
  return { job, text: httpRequest(job.path, headers, JSON.stringify(job.body)) };
}

let serial = 0;

export function hashJob(): Job {
  const input = `message ${serial++}`;
  return {
    path: "/exec/tool",
    operation: "hash_generate",
    body: { tool: { name: "hash_generate", args: { input } } },
    check: (reply) => assert.equal((reply.result as Json).output, hash("sha256", input)),
  };
}

export const meanCode = "result = statistics.mean(input_data)";

export function pythonJob(): Job {
  const mean = ++serial;
  return {
    path: "/tools/tool_compute_sandbox/run",
    operation: "tool_compute_sandbox",
    body: { python_code: meanCode, input_data: [mean - 1, mean + 1] },
    check: (reply) => assert.deepEqual([reply.error, reply.result], [null, mean]),
  };
}

export const shellCommand = "echo hi";

export function shellJob(): Job {
  return {
    path: "/exec",
    operation: "exec",
    body: { command: shellCommand },
    check: (reply) => assert.deepEqual([reply.exitCode, reply.stdout], [0, "hi\n"]),
  };
}

export function sessionJob(sessionId: string, command: string, output: string): Job {
  return {
    path: `/sessions/${sessionId}/exec`,
    operation: "sandbox_exec",
    body: { command, timeout_ms: 60_000 },
    check: (reply) => assert.deepEqual([reply.exitCode, reply.stdout, reply.stderr], [0, output, ""]),
  };
}

export const sumScript = (end: number) => ({
  code: `print(sum(range(${end})))`,
  output: `${(end * (end - 1)) / 2}\n`,
});

export function gvisorJob(): Job {
  const { code, output } = sumScript(1000 + (serial++ % 1000));
  return {
    path: "/v1/sandbox/execute",
    operation: "sandbox.run",
    body: { runtime: "python", code },
    check: (reply) => {
      const { exitCode, stdoutBase64 } = (reply.result as Json).output as Json;
      assert.deepEqual([exitCode, stdoutBase64], [0, btoa(output)]);
    },
  };
}
