import assert from "node:assert/strict";
import { test } from "node:test";

import { descendantsTime, parseStat } from "./processes.ts";
import { meanSteps, parseSteps } from "./steps.ts";

test("a process's name may hold spaces and brackets", () => {
  const stat = "42 (a) b (c) S 7 42 42 0 -1 4194304 10 20 0 0 3 4 50 60 20 0 1 0";
  assert.deepEqual(parseStat(stat), { parent: 7, own: 70_000, reaped: 1_100_000 });
});

test("descendants count at any depth, living or reaped", () => {
  const processes = new Map([
    [1, { parent: 0, own: 1, reaped: 2 }],
    [2, { parent: 1, own: 4, reaped: 8 }],
    [3, { parent: 2, own: 16, reaped: 0 }],
    [4, { parent: 0, own: 32, reaped: 64 }],
  ]);
  assert.equal(descendantsTime(processes, 1), 30);
});

test("a step's mean is of the calls between two readings", () => {
  const reading = (step: string, sum: number, count: number) =>
    `tollbox_gateway_step_seconds_count{step="${step}"} ${count}\n` +
    `tollbox_gateway_step_seconds_sum{step="${step}"} ${sum}\n` +
    `tollbox_gateway_step_seconds_bucket{step="${step}",le="1"} 99\n`;
  const before = parseSteps(reading("hold", 1, 10) + reading("run", 5, 5));
  const after = parseSteps(reading("hold", 1.5, 20) + reading("run", 5, 5) + reading("append", 0.25, 1));
  assert.deepEqual(meanSteps(before, after), { hold: 50_000, append: 250_000 });
});
