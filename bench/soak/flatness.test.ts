import assert from "node:assert/strict";
import { test } from "node:test";

import { trendOf } from "./flatness.ts";
import { isFlat, trendsOf } from "./result.ts";

const series = (value: (index: number) => number) => Array.from({ length: 120 }, (_, index) => value(index));
const flat = (value: (index: number) => number) => trendOf(series(value), { share: 0.05, amount: 2 }).flat;

test("a warm-up, a spike, a sawtooth and a fall are flat", () => {
  assert.ok(flat((index) => 10 + Math.min(index, 30)));
  assert.ok(flat((index) => (index > 114 ? 400 : 40)));
  assert.ok(flat((index) => 40 + (index % 10)));
  assert.ok(flat((index) => 200 - index));
});

test("a slow leak and a late step are not", () => {
  assert.ok(!flat((index) => 40 + index / 20));
  assert.ok(!flat((index) => (index > 100 ? 50 : 40)));
});

test("the larger tolerance holds", () => {
  assert.ok(flat((index) => (index > 90 ? 3 : 1)));
  assert.ok(flat((index) => (index > 90 ? 1040 : 1000)));
});

test("too few samples give no verdict", () => {
  assert.throws(() => trendOf([1, 1, 1], { share: 1, amount: 1 }), /4 samples/);
});

test("a service grows if its resident memory or its descriptors do", () => {
  const verdictWith = (growing: string) => {
    const steady = { pssMib: 10, rssMib: 30, descriptors: 20 };
    return isFlat(trendsOf(series((index) => index).map((index) => ({ ...steady, [growing]: 20 + index }))));
  };
  assert.deepEqual(["pssMib", "rssMib", "descriptors"].map(verdictWith), [true, false, false]);
});
