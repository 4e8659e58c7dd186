// Replicas on two machines, whose network loses packets without a word. partitions.ts has the tests.

import { join } from "node:path";
import { test } from "node:test";

import { runInOwnNetwork } from "./harness/network.ts";

const skip =
  (!process.env.TOLLBOX_TEST_LONG && "it waits for real timeouts: set TOLLBOX_TEST_LONG") ||
  (process.getuid() !== 0 && "It takes root to make a network.");
const timeout = 900_000;

test("a cluster outlasts each partition of its network", { skip, timeout }, (t) => {
  runInOwnNetwork(t, join(import.meta.dirname, "partitions.ts"), timeout);
});
