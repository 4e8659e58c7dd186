function sorted(values: readonly number[]): Float64Array {
  if (values.length === 0) throw new Error("There are no values.");
  return Float64Array.from(values).sort();
}

/** By nearest rank: the least value that at least that percentage of them do not exceed. */
export function percentile(values: readonly number[], percent: number): number {
  return sorted(values)[Math.max(0, Math.ceil((percent * values.length) / 100) - 1)] ?? NaN;
}

export function median(values: readonly number[]): number {
  const all = sorted(values);
  return ((all[(all.length - 1) >> 1] ?? NaN) + (all[all.length >> 1] ?? NaN)) / 2;
}

export interface Summary {
  median: number;
  min: number;
  max: number;
}

export function summarize(values: readonly number[]): Summary {
  return { median: median(values), min: percentile(values, 0), max: percentile(values, 100) };
}

/** The median of each key, over the records that have it. */
export function medianByKey(records: readonly Record<string, number>[]): Record<string, number> {
  const keys = new Set(records.flatMap((record) => Object.keys(record)));
  return Object.fromEntries([...keys].map((key) => [key, median(records.flatMap((record) => record[key] ?? []))]));
}
