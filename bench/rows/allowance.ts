import assert from "node:assert/strict";

import { sql } from "../../integration-tests/harness/books.ts";
import { SmartAccount } from "../../integration-tests/harness/smart-account.ts";
import type { Stack } from "../../integration-tests/harness/stack.ts";
import { withServer } from "../baselines/server.ts";
import { checkAnswers, checkReceipts } from "../checks.ts";
import { callOf, hashJob } from "../jobs.ts";
import { timeLoad } from "../load/timed.ts";
import { Meter } from "../meters/meter.ts";
import { atLeast, p99, type Pace, rate, type Row, type Turn, under } from "../row.ts";
import { withStack } from "../tollbox.ts";

const connections = 64;
const dailyCents = 100_000_000;

/** The header of a key that draws on a new smart account. */
export async function grantAllowance(stack: Stack): Promise<Record<string, string>> {
  const wallet = await SmartAccount.deploy(stack, dailyCents);
  const reply = await stack.http.post("/allowances", await wallet.application(await wallet.delegate(dailyCents)));
  assert.equal(reply.status, 200, reply.text);
  return { "X-API-Key": String(reply.json.apiKey) };
}

async function tollbox(stack: Stack, pace: Pace): Promise<Turn> {
  const key = await grantAllowance(stack);
  const load = { url: stack.about.gatewayUrl, connections, next: () => callOf(hashJob(), key) };
  const { exchanges, ...turn } = await timeLoad(load, Meter.ofTollbox(stack), pace);
  await checkReceipts(stack, exchanges, "erc7710");
  const { json: account } = await stack.http.with(key).get("/account");
  assert.equal(Math.round(100 * Number(account.spent)), exchanges.length, "cents spent");
  return turn;
}

function baseline(stack: Stack, pace: Pace): Promise<Turn> {
  return withServer("express-pg.ts", { DATABASE_URL: stack.about.databaseUrl }, async ({ url, pid }) => {
    const load = { url, connections, next: () => callOf(hashJob(), {}) };
    const { exchanges, ...turn } = await timeLoad(load, Meter.ofBaseline(stack, { server: pid }), pace);
    checkAnswers(exchanges);
    assert.equal(Number(await sql(stack, "SELECT count(*) FROM public.hashes")), exchanges.length, "rows");
    return turn;
  });
}

export const allowance: Row = {
  name: "allowance",
  work: "`hash_generate` on an allowance, with a receipt, 64 connections",
  baseline: "Express and `pg`: a hash and one commit for each request",
  figures: [rate(atLeast(1)), p99(under(1))],
  seconds: 4,
  open: (pace) => ({
    tollbox: () => withStack((stack) => tollbox(stack, pace)),
    baseline: () => withStack((stack) => baseline(stack, pace)),
  }),
};
