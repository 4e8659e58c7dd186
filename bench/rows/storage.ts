// What a call leaves in PostgreSQL.

import assert from "node:assert/strict";

import { quiet, sql } from "../../integration-tests/harness/books.ts";
import { psql } from "../../integration-tests/harness/programs.ts";
import type { Stack } from "../../integration-tests/harness/stack.ts";
import { startServer } from "../baselines/server.ts";
import { checkAnswers, checkReceipts } from "../checks.ts";
import { callOf, hashJob, type JobCall } from "../jobs.ts";
import { drive, type Exchange } from "../load/load.ts";
import type { Row, Target, Turn } from "../row.ts";
import { buyCredit, startStack } from "../tollbox.ts";

async function send(count: number, url: string, headers: Record<string, string>): Promise<Exchange<JobCall>[]> {
  const next = () => (count-- > 0 ? callOf(hashJob(), headers) : undefined);
  return (await drive({ url, connections: 64, next }, Infinity)).exchanges;
}

/** Conditions that choose each side's tables. Tollbox's results go after a day. */
const ownTables = "(schemaname, relname) <> ('ledger', 'results')";
const expressTables = "schemaname = 'public'";

/** The bytes of those tables and their indexes. */
async function sizeAfter(vacuum: "VACUUM" | "VACUUM FULL", stack: Stack, tables: string): Promise<number> {
  await quiet(stack);
  const from = `FROM pg_stat_user_tables WHERE ${tables}`;
  const names = await sql(stack, `SELECT string_agg(relid::regclass::text, ',') ${from}`);
  return Number(await psql(stack.about.databaseUrl, `${vacuum} ${names}`, `SELECT sum(pg_total_relation_size(relid)) ${from}`));
}

/** Nothing newer than 3 days may be pruned, so every time in the books is first put back by 10. */
async function prune(stack: Stack): Promise<void> {
  const updates = await sql(
    stack,
    `SELECT format('UPDATE %s SET %s;', relid::regclass, string_agg(format('%1$I = %1$I - interval ''10 days''', attname), ','))
     FROM pg_stat_user_tables JOIN pg_attribute ON attrelid = relid
     WHERE schemaname IN ('payment', 'ledger') AND relname <> 'results' AND atttypid = 'timestamptz'::regtype GROUP BY relid`,
  );
  await sql(stack, updates);
  const { exitCode, stdout, stderr } = await stack.cli("prune", "--before", "5d");
  assert.equal(exitCode, 0, stdout + stderr);
}

interface Subject {
  stack: Stack;
  tables: string;
  call: (count: number) => Promise<unknown>;
  prune?: (stack: Stack) => Promise<void>;
}

/** The measured calls use the room that earlier ones have freed, as calls do in a database that has run for long. */
async function weigh({ stack, tables, call, prune }: Subject, quick: boolean): Promise<Turn> {
  const [earlier, measured] = quick ? [0, 200] : [4000, 4000];
  const empty = await sizeAfter("VACUUM FULL", stack, tables);
  await call(earlier);
  const before = await sizeAfter("VACUUM", stack, tables);
  await call(measured);
  const kept = ((await sizeAfter("VACUUM", stack, tables)) - before) / measured;
  await prune?.(stack);
  return { values: { kept, pruned: ((await sizeAfter("VACUUM FULL", stack, tables)) - empty) / (earlier + measured) } };
}

const target: Target = { is: "at most", amount: 2000 };

export const storage: Row = {
  name: "storage",
  work: "What a call on credit leaves in PostgreSQL",
  baseline: "Express and `pg`",
  figures: [
    { key: "kept", label: "by default", unit: "bytes", target },
    { key: "pruned", label: "once pruned", unit: "bytes", target },
  ],
  mostTurns: 1,
  prepare: {
    async tollbox({ quick, defer }) {
      const stack = await startStack(defer);
      const key = await buyCredit(stack);
      const call = async (count: number) => checkReceipts(stack, await send(count, stack.about.gatewayUrl, key), "credit");
      return () => weigh({ stack, tables: ownTables, call, prune }, quick);
    },
    async baseline({ quick, defer }) {
      const stack = await startStack(defer);
      const { url } = await startServer(defer, "express-pg.ts", { DATABASE_URL: stack.about.databaseUrl });
      const call = async (count: number) => checkAnswers(await send(count, url, {}));
      return () => weigh({ stack, tables: expressTables, call }, quick);
    },
  },
};
