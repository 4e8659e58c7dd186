// Makes the files that are generated from dashboards.ts and rules.yaml. Run, it writes them.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { dashboards, type Panel, type Rows } from "./dashboards.ts";

const datasource = { type: "prometheus", uid: "${datasource}" };
const gridWidth = 24;

const zerosHidden = {
  matcher: { id: "byValue", options: { reducer: "allIsZero", op: "gte", value: 0 } },
  properties: [{ id: "custom.hideFrom", value: { legend: true, tooltip: true, viz: true } }],
};

function renderPanel({ title, unit, queries, stat, hideZeros }: Panel): object {
  return {
    type: stat ? "stat" : "timeseries",
    title,
    datasource,
    fieldConfig: { defaults: { unit, min: 0 }, overrides: hideZeros ? [zerosHidden] : [] },
    options: stat ? { colorMode: "none", graphMode: "none" } : { tooltip: { mode: "multi" } },
    targets: Object.entries(queries).map(([legendFormat, expr], index) => ({
      refId: "ABCDEFGH"[index],
      expr,
      legendFormat,
      instant: stat ?? false,
    })),
  };
}

function layOut(rows: Rows): object[] {
  const placed: object[] = [];
  let y = 0;
  for (const [title, panels] of Object.entries(rows)) {
    placed.push({ type: "row", title, gridPos: { x: 0, y: y++, w: gridWidth, h: 1 } });
    const h = panels[0]?.stat ? 4 : 8;
    const edge = (index: number): number => Math.round((index * gridWidth) / panels.length);
    for (const [index, panel] of panels.entries()) {
      const [x, w] = [edge(index), edge(index + 1) - edge(index)];
      placed.push({ ...renderPanel(panel), gridPos: { x, y, w, h } });
    }
    y += h;
  }
  return placed.map((panel, index) => ({ id: index + 1, ...panel }));
}

function renderDashboard(name: string, rows: Rows): string {
  const namespace = {
    name: "namespace",
    type: "query",
    datasource,
    query: 'label_values(up{job="tollbox"}, namespace)',
    refresh: 2,
    includeAll: true,
    allValue: ".*",
  };
  const dashboard = {
    uid: `tollbox-${name}`,
    title: `Tollbox: ${name}`,
    tags: ["tollbox"],
    schemaVersion: 39,
    time: { from: "now-3h", to: "now" },
    refresh: "30s",
    graphTooltip: 1,
    links: [{ type: "dashboards", tags: ["tollbox"], keepTime: true, includeVars: true }],
    templating: {
      list: [{ name: "datasource", type: "datasource", query: "prometheus" }, namespace],
    },
    panels: layOut(rows),
  };
  return `${JSON.stringify(dashboard, null, 2)}\n`;
}

function renderPrometheusRule(): string {
  const rules = readFileSync(join(import.meta.dirname, "rules.yaml"), "utf8");
  return `# Generated from rules.yaml by monitoring/generate.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tollbox
  namespace: tollbox
spec:
${rules.slice(rules.indexOf("groups:")).replaceAll(/^(?=.)/gm, "  ")}`;
}

/** Each file's text, by its absolute path. */
export function render(): Map<string, string> {
  const files = new Map([
    [join(import.meta.dirname, "prometheus-rule.yaml"), renderPrometheusRule()],
  ]);
  for (const [name, rows] of Object.entries(dashboards)) {
    files.set(join(import.meta.dirname, "dashboards", `${name}.json`), renderDashboard(name, rows));
  }
  return files;
}

if (import.meta.main) for (const [path, text] of render()) writeFileSync(path, text);
