import assert from "node:assert/strict";
import { test } from "node:test";

import { parseOptions } from "./options.ts";

const parse = (line: string) => parseOptions(line.split(" ").filter(Boolean), ["a", "b", "c"]);

test("by default both sides of every row take three turns", () => {
  const { rows, sides, turns, soakMinutes } = parse("");
  assert.deepEqual([rows, sides, turns, soakMinutes], [["a", "b", "c"], ["tollbox", "baseline"], 3, undefined]);
});

test("options narrow a run", () => {
  const { rows, sides, turns, seconds } = parse("--only c,a --side tollbox --quick --seconds 0.5");
  assert.deepEqual([rows, sides, turns, seconds], [["a", "c"], ["tollbox"], 1, 0.5]);
  assert.deepEqual([parse("--soak").soakMinutes, parse("--soak 2").soakMinutes], [10, 2]);
  assert.deepEqual(parse("--publish x y").publish, ["x", "y"]);
});

test("a bad option is named", () => {
  assert.throws(() => parse("--only a,d"), /--only has no "d". Choose from a, b, c/);
  assert.throws(() => parse("--turns 1.5"), /whole number/);
  assert.throws(() => parse("--seconds soon"), /--seconds takes a number above 0/);
  assert.throws(() => parse("--soak 0"), /--soak takes a number above 0/);
  assert.throws(() => parse("--soak 1 2"), /No option takes "2"/);
  assert.throws(() => parse("--publish"), /takes files/);
});
