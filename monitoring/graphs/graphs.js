// Draws the Grafana dashboards, and lists the alerts, from the Prometheus that serves this page.
/* global document, fetch, location, setInterval, URLSearchParams, window */

const points = 120;
const colors = ["#2f7ed8", "#e8820c", "#1a9e5c", "#d6455d", "#8e6bd8", "#12a5b0", "#a08423"];
const period = document.querySelector("#period");

const number = (value, options) =>
  new Intl.NumberFormat("en", { maximumSignificantDigits: 3, ...options }).format(value);
const units = {
  bytes: (value) => `${number(value / 2 ** 20)} MiB`,
  Bps: (value) => `${number(value / 2 ** 20)} MiB/s`,
  currencyUSD: (value) => `$${value.toFixed(2)}`,
  ops: (value) => `${number(value)}/s`,
  percentunit: (value) => number(value, { style: "percent" }),
  s: (value) => (value < 1 ? `${number(value * 1000)} ms` : `${number(value)} s`),
};

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

async function ask(path, parameters) {
  const answer = await (await fetch(`/api/v1/${path}?${new URLSearchParams(parameters)}`)).json();
  if (answer.status !== "success") throw new Error(answer.error);
  return answer.data;
}

/** Each series has a name, and samples of [place from 0 to `points`, value]. */
async function seriesOf({ expr, legendFormat, instant }) {
  const [seconds, end] = [Number(period.value), Date.now() / 1000];
  const [start, step] = [end - seconds, seconds / points];
  const query = expr
    .replaceAll("$namespace", ".*")
    .replaceAll("$__range", `${seconds}s`)
    .replaceAll("$__rate_interval", `${Math.max(30, 2 * step)}s`);
  const { result } = await ask("query_range", { query, start: instant ? end : start, end, step });
  return result
    .map(({ metric, values }) => ({
      name: legendFormat.replaceAll(/{{(\w+)}}/g, (_, label) => metric[label]),
      samples: values
        .map(([time, value]) => [Math.round((time - start) / step), Number(value)])
        .filter(([, value]) => Number.isFinite(value)),
    }))
    .filter(({ samples }) => samples.length > 0);
}

function graph(series, format) {
  const top = Math.max(0, ...series.flatMap(({ samples }) => samples.map(([, value]) => value)));
  const svg = shape("svg", { viewBox: `0 0 ${points} 1`, preserveAspectRatio: "none" });
  const legend = series.map(({ name, samples }, index) => {
    const stroke = colors[index % colors.length];
    // A gap in the samples is a gap in the line.
    const steps = samples.map(
      ([x, value], i) =>
        `${samples[i - 1]?.[0] === x - 1 ? "L" : "M"}${x} ${1 - value / (top || 1)}h0`,
    );
    svg.append(shape("path", { d: steps.join(""), stroke }));
    const entry = element("span", `${name} ${format(samples.at(-1)[1])}`);
    entry.style.color = stroke;
    return entry;
  });
  return [element("small", `up to ${format(top)}`), svg, ...legend];
}

async function figure({ type, title, targets, fieldConfig }) {
  const series = (await Promise.all(targets.map(seriesOf))).flat();
  const format = units[fieldConfig.defaults.unit] ?? number;
  const made = element("figure", element("figcaption", title));
  if (series.length === 0) made.append(element("small", "Nothing in this period"));
  else if (type === "stat") made.append(element("strong", format(series[0].samples[0][1])));
  else made.append(...graph(series, format));
  return made;
}

async function rows() {
  const name = /^#(\w+)$/.exec(location.hash)?.[1] ?? "calls";
  const { panels } = await (await fetch(`../dashboards/${name}.json`)).json();
  const made = [];
  for (const panel of panels) {
    if (panel.type === "row") made.push(element("h2", panel.title), element("section"));
    else made.at(-1).append(await figure(panel));
  }
  return made;
}

let latest = 0;

async function draw() {
  const turn = ++latest;
  let lines;
  try {
    const [{ alerts }, content] = await Promise.all([ask("alerts"), rows()]);
    if (turn !== latest) return;
    document.querySelector("main").replaceChildren(...content);
    lines = alerts.map(
      (each) => `${each.labels.alertname} (${each.state}): ${each.annotations.summary}`,
    );
  } catch (error) {
    lines = [`These graphs are stale. Is the stack running? ${error.message}`];
  }
  document.querySelector("#alerts").replaceChildren(...lines.map((line) => element("li", line)));
}

window.addEventListener("hashchange", draw);
period.addEventListener("change", draw);
setInterval(draw, 10_000);
await draw();
