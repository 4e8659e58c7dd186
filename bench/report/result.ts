// What `bench/run --json` writes.

import type { Figure, Profile, Row, Side, Target, Turn } from "../row.ts";
import { medianByKey, summarize, type Summary } from "./statistics.ts";

/** A side that did not run leaves its summary, the ratio and the verdict out. With no target there is no verdict. */
export interface FigureResult extends Figure, Partial<Record<Side, Summary>> {
  ratio?: number;
  met?: boolean;
}

export interface RowResult extends Pick<Row, "name" | "work" | "baseline" | "seconds"> {
  figures: FigureResult[];
  /** The median of the turns' profiles. */
  profiles: Partial<Record<Side, Profile>>;
  turns: Record<Side, Turn[]>;
}

export interface Machine {
  processor: string;
  cores: number;
  memoryGib: number;
  kernel: string;
}

export interface Result {
  date: string;
  machine: Machine;
  quick: boolean;
  rows: RowResult[];
}

/** A target as a multiple of the baseline's figure. */
export const ratioOf = (target: Target, baseline: Summary): number =>
  "ratio" in target ? target.ratio : target.amount / baseline.median;

export const missingFrom = (rows: RowResult[], names: string[]): string[] =>
  names.filter((name) => !rows.some((row) => row.name === name));

function summaryOf(turns: Turn[], key: string): Summary | undefined {
  if (turns.length === 0) return undefined;
  const values = turns.map(({ values }) => values[key] ?? NaN);
  if (!values.every((value) => value > 0 && value < Infinity)) {
    throw new Error(`The turns measured "${key}" as ${values.join(", ")}.`);
  }
  return summarize(values);
}

function judge(figure: Figure, turns: Record<Side, Turn[]>): FigureResult {
  const tollbox = summaryOf(turns.tollbox, figure.key);
  const baseline = summaryOf(turns.baseline, figure.key);
  if (!tollbox || !baseline) return { ...figure, tollbox, baseline };
  const ratio = tollbox.median / baseline.median;
  const { target } = figure;
  const met = target && (target.is === "at least" ? ratio >= ratioOf(target, baseline) : ratio <= ratioOf(target, baseline));
  return { ...figure, tollbox, baseline, ratio, met };
}

function profileOf(turns: Turn[]): Profile | undefined {
  const profiles = turns.flatMap(({ profile }) => profile ?? []);
  if (profiles.length === 0) return undefined;
  return {
    cpu: medianByKey(profiles.map(({ cpu }) => cpu)),
    steps: medianByKey(profiles.map(({ steps }) => steps)),
  };
}

export function resultOf(row: Omit<Row, "prepare">, turns: Record<Side, Turn[]>): RowResult {
  const { name, work, baseline, seconds } = row;
  const figures = row.figures
    .filter(({ key, optional }) => !optional || turns.tollbox.some(({ values }) => key in values))
    .map((figure) => judge(figure, turns));
  const profiles = { tollbox: profileOf(turns.tollbox), baseline: profileOf(turns.baseline) };
  return { name, work, baseline, seconds, figures, profiles, turns };
}
