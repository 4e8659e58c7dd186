import assert from "node:assert/strict";

import { psql } from "./programs.ts";
import type { Stack } from "./stack.ts";
import { waitFor } from "./wait.ts";

interface Findings {
  count: number;
  amount?: string;
  items: { subject: string; payer: string; amount: string; detail: string }[];
}

/** What `tollbox audit --json` prints. */
export interface AuditReport {
  balanced: boolean;
  checked: Record<string, number>;
  skipped: Record<string, number>;
  owedByUs: Findings;
  owedToUs: Findings;
  unexplained: Findings;
  mismatches: Findings;
}

/** Runs the audit, which must find no mismatch. */
export async function cleanAudit(stack: Stack, ...flags: string[]): Promise<AuditReport> {
  const { exitCode, stdout, stderr } = await stack.cli("audit", "--json", ...flags);
  assert.equal(exitCode, 0, stdout + stderr);
  const report = JSON.parse(stdout) as AuditReport;
  assert.equal(report.balanced, true);
  return report;
}

/** Runs SQL as the database's owner, past its triggers and foreign keys. */
export function sql(stack: Stack, statements: string): Promise<string> {
  return psql(stack.about.databaseUrl, "SET session_replication_role = replica", statements);
}

/** Waits until no job is at work, and the log has every settlement. */
export async function quiet(stack: Stack): Promise<void> {
  const open = `SELECT 1 FROM payment.outbox UNION SELECT 1 FROM payment.jobs WHERE lease_until IS NOT NULL`;
  await waitFor("the books to be quiet", async () => (await sql(stack, open)) === "");
}

/**
 * Changes the rows, or with no `change` deletes them, and expects the audit to fail and say
 * `complaint`. Then it puts them back.
 */
export async function expectAuditToCatch(
  stack: Stack,
  { table, where, change }: { table: string; where: string; change?: string },
  complaint: RegExp,
): Promise<void> {
  const edit = change ? `UPDATE ${table} SET ${change}` : `DELETE FROM ${table}`;
  await sql(
    stack,
    `CREATE TABLE public.kept AS SELECT * FROM ${table} WHERE ${where}; ${edit} WHERE ${where}`,
  );
  const { exitCode, stdout, stderr } = await stack.cli("audit");
  await sql(
    stack,
    `DELETE FROM ${table} WHERE ${where}; INSERT INTO ${table} SELECT * FROM public.kept;
     DROP TABLE public.kept`,
  );
  assert.equal(exitCode, 1, `${edit} WHERE ${where}\n${stdout}${stderr}`);
  assert.match(stdout.split("Mismatches:")[1] ?? stdout + stderr, complaint);
}
