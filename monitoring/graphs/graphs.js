// Draws the Grafana dashboards, and lists the alerts, from the Prometheus that serves this page.
import { drawChart, formatOf } from "./chart.js";
import { alerts, lastSeconds, seriesOf } from "./prometheus.js";

/**
 * @import { Period, Series, Target } from "./prometheus.js"
 * @typedef {{ type: string, title: string, targets?: Target[],
 *   fieldConfig?: { defaults: { unit: string }, overrides: object[] } }} Panel
 */

const refreshMs = 10_000;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const periodMenu = /** @type {HTMLSelectElement} */ (document.querySelector("#period"));

/** @type {import("uplot")[]} */
let charts = [];
let latest = 0;

/**
 * @param {string} tag
 * @param {...(Node | string)} children
 */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/**
 * @param {Panel} panel
 * @param {Period} period
 */
async function load(panel, period) {
  const series = (await Promise.all((panel.targets ?? []).map((target) => seriesOf(target, period)))).flat();
  // A panel's only override is the one that hides what stayed at zero.
  const hidesZeros = Boolean(panel.fieldConfig?.overrides.length);
  return { ...panel, series: series.filter(({ values }) => !hidesZeros || values.some(Boolean)) };
}

/**
 * @param {(Panel & { series: Series[] })[]} panels
 * @param {Period} period
 */
function show(panels, { times }) {
  const scrolled = scrollY;
  for (const chart of charts) chart.destroy();
  main.replaceChildren();
  const drawings = [];
  for (const { type, title, fieldConfig, series } of panels) {
    if (type === "row") {
      main.append(element("h2", title), element("section"));
      continue;
    }
    const [figure, unit] = [element("figure", element("figcaption", title)), fieldConfig?.defaults.unit ?? ""];
    const last = series[0]?.values.at(-1) ?? null;
    main.lastElementChild?.append(figure);
    if (type === "stat") figure.append(element("strong", last === null ? "–" : formatOf(unit)(last)));
    else if (series.length === 0) figure.append(element("p", "None in this period"));
    else drawings.push(() => drawChart(figure, times, series, unit));
  }
  // A figure's width is known only once its whole row is there. uPlot sizes itself a moment later.
  charts = drawings.map((draw) => draw());
  queueMicrotask(() => scrollTo(0, scrolled));
}

async function refresh() {
  const turn = ++latest;
  const links = [...document.querySelectorAll("a")];
  const current = links.find(({ hash }) => hash === location.hash) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "page" : null;
  let lines;
  try {
    const period = lastSeconds(Number(periodMenu.value));
    /** @type {{ panels: Panel[] }} */
    const { panels } = await (await fetch(`../dashboards/${current?.hash.slice(1)}.json`)).json();
    const [raised, loaded] = await Promise.all([alerts(), Promise.all(panels.map((panel) => load(panel, period)))]);
    if (turn !== latest) return;
    show(loaded, period);
    lines = raised.map(({ labels, state, annotations }) => `${labels.alertname} (${state}): ${annotations.summary}`);
  } catch (error) {
    lines = [`These graphs are stale. Is the stack running? ${error}`];
  }
  document.querySelector("#alerts")?.replaceChildren(...lines.map((line) => element("li", line)));
}

addEventListener("hashchange", refresh);
addEventListener("resize", () => {
  for (const chart of charts) chart.setSize({ width: chart.root.clientWidth, height: chart.height });
});
periodMenu.addEventListener("change", refresh);
// A graph that is being read is not redrawn.
setInterval(() => document.hidden || main.querySelector(".u-over:hover") || refresh(), refreshMs);
await refresh();
