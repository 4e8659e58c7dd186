// A tool that does almost nothing, so that all that is measured is what surrounds a call.

import assert from "node:assert/strict";

import { quiet, sql } from "../../integration-tests/harness/books.ts";
import type { Stack } from "../../integration-tests/harness/stack.ts";
import { startServer } from "../baselines/server.ts";
import { checkAnswers, checkReceipts } from "../checks.ts";
import { callOf, hashJob } from "../jobs.ts";
import { timeLoad } from "../load/timed.ts";
import { Meter } from "../meters/meter.ts";
import { atLeast, atMost, p99, type Prepare, rate, type Row } from "../row.ts";
import { buyCredit, grantAllowance, internalKey, type Key, policyWithLimit, startStack } from "../tollbox.ts";

const connections = 64;

function paidBy(protocol: string, keyOn: (stack: Stack) => Key | Promise<Key>, policy?: object): Prepare {
  return async ({ defer }) => {
    const stack = await startStack(defer, {}, policy);
    const key = await keyOn(stack);
    const load = { url: stack.about.gatewayUrl, connections, next: () => callOf(hashJob(), key) };
    let calls = 0;
    return async (pace) => {
      const { exchanges, ...turn } = await timeLoad(load, Meter.ofTollbox(stack), pace);
      calls += exchanges.length;
      await checkReceipts(stack, exchanges, protocol);
      if (protocol !== "internal") {
        await quiet(stack);
        const { json: account } = await stack.http.with(key).get("/account");
        assert.equal(Math.round(100 * Number(account.spent)), calls, "cents spent");
      }
      return turn;
    };
  };
}

const express: Prepare = async ({ defer }) => {
  const stack = await startStack(defer);
  const { url, pid } = await startServer(defer, "express-pg.ts", { DATABASE_URL: stack.about.databaseUrl });
  const load = { url, connections, next: () => callOf(hashJob(), {}) };
  let calls = 0;
  return async (pace) => {
    const { exchanges, ...turn } = await timeLoad(load, Meter.ofBaseline(stack, { server: pid }), pace);
    calls += exchanges.length;
    checkAnswers(exchanges);
    assert.equal(Number(await sql(stack, "SELECT count(*) FROM public.hashes")), calls, "rows");
    return turn;
  };
};

const shared = { baseline: "Express and `pg`", seconds: 2 };

export const toolRows: Row[] = [
  {
    ...shared,
    name: "allowance",
    work: "`hash_generate` on an allowance, 64 connections",
    figures: [rate(atLeast(0.6)), p99(atMost(1.5))],
    prepare: { tollbox: paidBy("erc7710", grantAllowance), baseline: express },
  },
  {
    ...shared,
    name: "internal",
    work: "The same by an internal key",
    figures: [rate(atLeast(0.8))],
    prepare: { tollbox: paidBy("internal", internalKey), baseline: express },
  },
  {
    ...shared,
    name: "credit",
    work: "The same on credit, under a daily spending limit",
    figures: [rate(atLeast(0.5))],
    prepare: { tollbox: paidBy("credit", buyCredit, policyWithLimit(100_000)), baseline: express },
  },
];
