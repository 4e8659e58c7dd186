// Writes results into the marked parts of docs/performance.md.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { type SoakResult, soakTable } from "../soak/result.ts";
import { chart } from "./chart.ts";
import { type Machine, missingFrom, type Result, type RowResult } from "./result.ts";
import { asMarkdown, figuresTable, rounded, rowsTable } from "./table.ts";

/** Replaces what lies between `<!-- NAME -->` and `<!-- /NAME -->`. */
export function replacePart(page: string, name: string, text: string): string {
  const [open, close] = [`<!-- ${name} -->\n`, `<!-- /${name} -->`];
  const [start, end] = [page.indexOf(open), page.indexOf(close)];
  if (start < 0 || end < start) throw new Error(`The page has no part marked "${name}".`);
  return `${page.slice(0, start)}${open}\n${text}\n${page.slice(end)}`;
}

/** Each named row, from the last result that has both of its sides, if any has. */
export function latestRows(results: Result[], names: string[]): RowResult[] {
  if (results.some(({ quick }) => quick)) throw new Error("The figures of --quick mean nothing.");
  const whole = results.flatMap(({ rows }) => rows).filter(({ figures }) => figures.every(({ ratio }) => ratio));
  return names.flatMap((name) => whole.findLast((row) => row.name === name) ?? []);
}

function setting({ date, machine }: { date: string; machine: Machine }): string {
  const { cores, processor, memoryGib, kernel } = machine;
  return `Measured on ${date.slice(0, 10)}, on ${cores} cores (${processor}) with ${memoryGib} GiB and Linux ${kernel}.`;
}

function rowParts(result: Result, rows: RowResult[], missing: string[]): Record<string, string> {
  const lack = missing.length > 0 ? ` These rows failed or were not run: ${missing.join(", ")}.` : "";
  return {
    figures: `${setting(result)}${lack}\n\n${asMarkdown(figuresTable(rows))}`,
    rows: asMarkdown(rowsTable(rows)),
  };
}

function soakPart(result: SoakResult): string {
  const jobs = Object.values(result.jobs).reduce((sum, count) => sum + count, 0);
  const run = `It ran ${rounded(jobs)} jobs in ${result.minutes} minutes, and the audit was clean.`;
  return `${setting(result)} ${run}\n\n${asMarkdown(soakTable(result.trends))}`;
}

/** The files are those of --json, from comparisons or a soak. Gives the rows that the page now says it lacks. */
export function publish(files: string[], rowNames: string[], docs: string): string[] {
  const read = files.map((file) => JSON.parse(readFileSync(file, "utf8")) as Result | SoakResult);
  const results = read.filter((result) => "rows" in result);
  const soak = read.findLast((result) => "trends" in result);
  const last = results.at(-1);
  if (!last && !soak) throw new Error("No file holds what --json writes.");

  const rows = last ? latestRows(results, rowNames) : [];
  const missing = last ? missingFrom(rows, rowNames) : [];
  const parts = { ...(last && rowParts(last, rows, missing)), ...(soak && { soak: soakPart(soak) }) };
  const path = join(docs, "performance.md");
  const page = Object.entries(parts).reduce((text, [name, part]) => replacePart(text, name, part), readFileSync(path, "utf8"));
  writeFileSync(path, page);
  if (last) writeFileSync(join(docs, "images/performance.svg"), chart(rows));
  return missing;
}
