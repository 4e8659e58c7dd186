// One graph, drawn by uPlot.
import uPlot from "uplot";

/** @import { Series } from "./prometheus.js" */

const height = 170;
// Okabe and Ito's, which stay apart with any colour blindness. After them, lines are dashed.
const colours = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c8c8c", "#d55e00"];
const dashes = [[], [7, 4], [2, 3]];
const borders = ["solid", "dashed", "dotted"];
// Between marks on the time axis, in seconds.
const timeSteps = [1, 5, 10, 30, 60, 180, 360, 720, 1440, 2880].map((minutes) => 60 * minutes);
const grid = { stroke: "#8883", width: 1 };

/** @type {(value: number, options?: Intl.NumberFormatOptions) => string} */
const number = (value, options) =>
  value.toLocaleString("en", value >= 100 ? { maximumFractionDigits: 0, ...options } : { maximumSignificantDigits: 3, ...options });

/** @param {number} value */
function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${number(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** By Grafana's names. @type {Record<string, (value: number) => string>} */
const units = {
  bytes,
  Bps: (value) => `${bytes(value)}/s`,
  currencyUSD: (value) => `$${value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 4 })}`,
  ops: (value) => `${number(value)}/s`,
  percentunit: (value) => `${number(value * 100)}%`,
  s: (value) => (value > 0 && value < 1 ? `${number(value * 1000)} ms` : `${number(value)} s`),
};

/** @param {string} unit */
export const formatOf = (unit) => units[unit] ?? number;

/** @type {(seconds: number, options: Intl.DateTimeFormatOptions) => string} */
const timeText = (seconds, options) => new Date(seconds * 1000).toLocaleString([], { hourCycle: "h23", ...options });

/**
 * @param {HTMLElement} parent
 * @param {number[]} times
 * @param {Series[]} series
 * @param {string} unit
 */
export function drawChart(parent, times, series, unit) {
  const format = formatOf(unit);
  const axis = { stroke: getComputedStyle(parent.querySelector("figcaption") ?? parent).color, grid, ticks: grid, font: "11px system-ui" };
  const round = (/** @type {number} */ index) => Math.floor((index - 1) / colours.length) % dashes.length;
  const colourOf = (/** @type {uPlot} */ _, /** @type {number} */ index) => colours[(index - 1) % colours.length] ?? "";
  /** @type {uPlot.Axis.Values} */
  const timeLabels = (_, ticks, _axis, _space, step) =>
    ticks.map((tick) => timeText(tick, step >= 86_400 ? { month: "short", day: "numeric" } : { timeStyle: "short" }));
  const powersOfTwo = Array.from({ length: 50 }, (_, power) => 2 ** power);

  return new uPlot(
    {
      width: parent.querySelector("figcaption")?.clientWidth ?? 0,
      height,
      padding: [12, 16, 0, 0],
      cursor: { y: false, drag: { x: false, y: false }, sync: { key: "time" } },
      legend: { markers: { dash: (_, index) => borders[round(index)] ?? "solid" } },
      scales: { y: { range: (_, _least, most) => [0, most * 1.05 || 1] } },
      axes: [
        { ...axis, size: 30, space: 44, incrs: timeSteps, values: timeLabels },
        {
          ...axis,
          size: 66,
          values: (_, ticks) => ticks.map((tick) => format(tick)),
          ...((unit === "bytes" || unit === "Bps") && { incrs: powersOfTwo }),
        },
      ],
      // Until the pointer is over a graph, its legend has the latest values.
      series: [
        {
          label: "Time",
          value: (_, time, _series, at) => (at === null ? "now" : timeText(time, { dateStyle: "medium", timeStyle: "medium" })),
        },
        ...series.map(({ name, values }, index) => /** @type {uPlot.Series} */ ({
          label: name,
          stroke: colourOf,
          dash: dashes[round(index + 1)]?.map((length) => length * devicePixelRatio),
          width: 2,
          points: { show: false },
          value: (_chart, _value, _series, at) => {
            const value = values.at(at ?? -1) ?? null;
            return value === null ? "–" : format(value);
          },
        })),
      ],
    },
    [times, ...series.map(({ values }) => values)],
    parent,
  );
}
