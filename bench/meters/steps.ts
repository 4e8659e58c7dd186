/** How many seconds a step of the pipeline has taken in all, and how often it was taken. */
export type StepTotals = Map<string, { sum: number; count: number }>;

/** Reads the gateway's metrics. */
export function parseSteps(metrics: string): StepTotals {
  const totals: StepTotals = new Map();
  const series = /^tollbox_gateway_step_seconds_(sum|count)\{step="(\w+)"\} (\S+)$/gm;
  for (const [, part = "", step = "", value] of metrics.matchAll(series)) {
    totals.set(step, { sum: 0, count: 0, ...totals.get(step), [part]: Number(value) });
  }
  return totals;
}

/** The mean microseconds of each step that was taken between two readings. */
export function meanSteps(before: StepTotals, after: StepTotals): Record<string, number> {
  const means: Record<string, number> = {};
  for (const [step, { sum, count }] of after) {
    const earlier = before.get(step) ?? { sum: 0, count: 0 };
    if (count > earlier.count) means[step] = (1e6 * (sum - earlier.sum)) / (count - earlier.count);
  }
  return means;
}
