// Asks the Prometheus that serves this page, and fills in Grafana's variables as Grafana would.

/**
 * @typedef {{ expr: string, legendFormat: string, instant: boolean }} Target
 * @typedef {{ seconds: number, step: number, times: number[] }} Period
 * @typedef {{ name: string, values: (number | null)[] }} Series It has a value for each time.
 * @typedef {{ labels: { alertname: string }, state: string, annotations: { summary: string } }} Alert
 */

const steps = 150;
// Four scrapes, so that a rate survives one that is missed.
const shortestRateSeconds = 20;

/**
 * @template T
 * @param {string} path
 * @param {Record<string, string | number | undefined>} parameters
 * @returns {Promise<T>}
 */
async function ask(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).map(([name, value]) => [name, `${value}`]));
  const answer = await (await fetch(`/api/v1/${path}?${query}`)).json();
  if (answer.status !== "success") throw new Error(answer.error);
  return answer.data;
}

/**
 * The period that ends now.
 * @param {number} seconds
 * @returns {Period}
 */
export function lastSeconds(seconds) {
  const [step, end] = [seconds / steps, Math.floor(Date.now() / 1000)];
  return { seconds, step, times: Array.from({ length: steps + 1 }, (_, i) => end - (steps - i) * step) };
}

/**
 * An instant query has only its last value.
 * @param {Target} target
 * @param {Period} period
 * @returns {Promise<Series[]>}
 */
export async function seriesOf({ expr, legendFormat, instant }, { seconds, step, times }) {
  const query = expr
    .replaceAll("$namespace", ".*")
    .replaceAll("$__range_s", `${seconds}`)
    .replaceAll("$__range", `${seconds}s`)
    .replaceAll("$__rate_interval", `${Math.max(shortestRateSeconds, 2 * step)}s`);
  /** @type {{ result: { metric: Record<string, string>, values: [number, string][] }[] }} */
  const { result } = await ask("query_range", { query, start: times.at(instant ? -1 : 0), end: times.at(-1), step });
  return result
    .map(({ metric, values }) => {
      const byTime = new Map(values.map(([time, value]) => [time, Number.isFinite(+value) ? +value : null]));
      return {
        name: legendFormat.replaceAll(/{{(\w+)}}/g, (_, label) => metric[label] ?? ""),
        values: times.map((time) => byTime.get(time) ?? null),
      };
    })
    .filter(({ values }) => values.some((value) => value !== null));
}

export const alerts = async () => /** @type {{ alerts: Alert[] }} */ (await ask("alerts")).alerts;
