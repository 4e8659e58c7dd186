import assert from "node:assert/strict";
import { test } from "node:test";

import { median, medianByKey, percentile, summarize } from "./statistics.ts";

test("a percentile is by nearest rank, in the order of numbers", () => {
  const values = Array.from({ length: 200 }, (_, index) => ((index * 77) % 200) + 1);
  assert.deepEqual([0, 50, 99, 100].map((percent) => percentile(values, percent)), [1, 100, 198, 200]);
  assert.equal(percentile([7], 99), 7);
});

test("the median of an even number of values lies between the middle two", () => {
  assert.equal(median([10, 9, 100]), 10);
  assert.deepEqual(summarize([10, 9, 100, 2]), { median: 9.5, min: 2, max: 100 });
});

test("no values have no median", () => {
  assert.throws(() => median([]), /no values/);
});

test("a key's median is over the records that have it", () => {
  assert.deepEqual(medianByKey([{ a: 1, b: 0 }, { a: 5 }, { a: 2, b: 4 }]), { a: 2, b: 2 });
});
