import { type Profile, type Side, sides } from "../row.ts";
import type { FigureResult, RowResult } from "./result.ts";
import type { Summary } from "./statistics.ts";

/** The first line is the heading. */
export type Table = string[][];

/** Three significant digits, and no exponent. */
export const rounded = (value: number): string => value.toLocaleString("en-US", { maximumSignificantDigits: 3 });

function withSpread(summary: Summary | undefined): string {
  if (!summary) return "";
  const [median, min, max] = [summary.median, summary.min, summary.max].map(rounded);
  return min === max ? `${median}` : `${median} (${min}–${max})`;
}

function targetOf({ target }: FigureResult): string {
  if (!target) return "";
  return `${target.is} ${"ratio" in target ? `${target.ratio}x` : rounded(target.amount)}`;
}

export function figuresTable(rows: RowResult[]): Table {
  const lines = rows.flatMap((row) =>
    row.figures.map((figure, index) => [
      index === 0 ? row.name : "",
      `${figure.label}, ${figure.unit}`,
      withSpread(figure.tollbox),
      withSpread(figure.baseline),
      figure.ratio === undefined ? "" : `${rounded(figure.ratio)}x`,
      targetOf(figure),
      figure.met === undefined ? "" : figure.met ? "met" : "missed",
    ]),
  );
  return [["Row", "Figure", "Tollbox", "Baseline", "Ratio", "Target", ""], ...lines];
}

/** What each row compares, and its turns. */
export function rowsTable(rows: RowResult[]): Table {
  const lines = rows.map(({ name, work, baseline, seconds, turns }) => [
    name,
    work,
    baseline,
    `${turns.tollbox.length}${seconds ? ` × ${seconds} s` : ""}`,
  ]);
  return [["Row", "Tollbox", "Baseline", "Turns"], ...lines];
}

/** One part of each row's profile, in microseconds. It has no lines if no row has that part. */
export function profileTable(rows: RowResult[], side: Side, part: keyof Profile): Table {
  const timesOf = (row: RowResult) => row.profiles[side]?.[part] ?? {};
  const columns = [...new Set(rows.flatMap((row) => Object.keys(timesOf(row))))];
  const lines = rows.flatMap((row) => {
    const times = timesOf(row);
    const total = Object.values(times).reduce((sum, time) => sum + time, 0);
    const cells = [...columns.map((column) => times[column]), total];
    return total > 0 ? [[row.name, ...cells.map((time) => (time ? rounded(Math.round(time)) : ""))]] : [];
  });
  return lines.length > 0 ? [["Row", ...columns, "all"], ...lines] : [];
}

export function asText(table: Table): string {
  const widthOf = (column: number) => Math.max(...table.map((line) => line[column]?.length ?? 0));
  const padded = table.map((line) => line.map((cell, column) => cell.padEnd(widthOf(column))));
  return padded.map((line) => `${line.join("  ").trimEnd()}\n`).join("");
}

export function asMarkdown([heading = [], ...lines]: Table): string {
  const line = (cells: string[]) => `|${cells.map((cell) => (cell ? ` ${cell} ` : " ")).join("|")}|\n`;
  return `${line(heading)}|${"---|".repeat(heading.length)}\n${lines.map(line).join("")}`;
}

/** What --detail prints. */
export function details(rows: RowResult[]): string {
  const tables = [
    ...sides.map((side) => [`CPU for each call, µs: ${side}`, profileTable(rows, side, "cpu")] as const),
    ["Mean time of each step, µs", profileTable(rows, "tollbox", "steps")] as const,
  ];
  return tables.map(([title, table]) => (table.length > 0 ? `\n${title}\n${asText(table)}` : "")).join("");
}
