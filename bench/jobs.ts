// The calls that are measured. Each differs from the last, and knows its right answer.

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
