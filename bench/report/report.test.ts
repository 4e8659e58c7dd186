import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { atLeast, atMost, p99, rate, type Target } from "../row.ts";
import { trendsOf } from "../soak/result.ts";
import { chart } from "./chart.ts";
import { latestRows, publish, replacePart } from "./publish.ts";
import { type Result, resultOf, type RowResult } from "./result.ts";
import { asMarkdown, asText, figuresTable, profileTable } from "./table.ts";

const row = { name: "hash", work: "Ours", baseline: "Theirs", seconds: 4, figures: [rate(atLeast(2)), p99(atMost(1))] };
const profile = { cpu: { gateway: 40, postgres: 110.4, chain: 0 }, steps: { hold: 900 } };
const turnsOf = (p99: number, ...rates: number[]) => rates.map((rate) => ({ values: { rate, p99 }, profile }));
const measured = resultOf(row, { tollbox: turnsOf(20, 4100, 3900, 4000), baseline: turnsOf(10, 1000) });
const oneSided = resultOf(row, { tollbox: turnsOf(20, 4000), baseline: [] });

const machine = { processor: "Some chip", cores: 2, memoryGib: 8, kernel: "6.1" };
const date = "2030-01-02T03:04:05Z";
const runOf = (...rows: RowResult[]): Result => ({ date, machine, quick: false, rows });

const judged = (target: Target | undefined, ours: number) =>
  resultOf({ ...row, figures: [{ ...p99(atMost(1)), target }] }, { tollbox: turnsOf(ours, 1), baseline: turnsOf(10, 1) });

test("a figure on its target meets it, be that a ratio or an amount", () => {
  const targets: Target[] = [atLeast(2), atMost(2), { is: "at most", amount: 20 }];
  const verdicts = (ours: number) => targets.map((target) => judged(target, ours).figures[0]?.met);
  assert.deepEqual(verdicts(19), [false, true, true]);
  assert.deepEqual(verdicts(20), [true, true, true]);
  assert.deepEqual(verdicts(21), [true, false, false]);
  assert.deepEqual(figuresTable([judged(targets[2], 21)])[1]?.slice(4), ["2.1x", "at most 20", "missed"]);
});

test("a figure with no target has a ratio, no verdict and no mark", () => {
  const shown = judged(undefined, 20);
  assert.deepEqual(figuresTable([shown])[1]?.slice(4), ["2x", "", ""]);
  const marks = (row: RowResult) => chart([row]).split('stroke="#1f2328"').length - 1;
  assert.deepEqual([marks(shown), marks(judged(atMost(1), 20))], [0, 1]);
  assert.doesNotMatch(chart([shown]), /NaN/);
});

test("an optional figure is left out where it was not measured", () => {
  const figures = [rate(atLeast(1)), { key: "kvm", label: "KVM", unit: "s", optional: true }];
  const keysWith = (values: Record<string, number>) =>
    resultOf({ ...row, figures }, { tollbox: [{ values }], baseline: [] }).figures.map(({ key }) => key);
  assert.deepEqual([keysWith({ rate: 1 }), keysWith({ rate: 1, kvm: 2 })], [["rate"], ["rate", "kvm"]]);
});

test("the table has medians, spread, ratios and verdicts", () => {
  assert.equal(
    asText(figuresTable([measured])),
    "Row   Figure    Tollbox              Baseline  Ratio  Target\n" +
      "hash  rate, /s  4,000 (3,900–4,100)  1,000     4x     at least 2x  met\n" +
      "      p99, ms   20                   10        2x     at most 1x   missed\n",
  );
});

test("one side alone has no verdict", () => {
  assert.deepEqual(figuresTable([oneSided])[1], ["hash", "rate, /s", "4,000", "", "", "at least 2x", ""]);
});

test("a figure that a turn did not measure is an error", () => {
  assert.throws(() => resultOf(row, { tollbox: [{ values: { rate: 1 } }], baseline: [] }), /"p99" as NaN/);
});

test("a profile's parts are added up", () => {
  assert.equal(
    asMarkdown(profileTable([measured], "tollbox", "cpu")),
    "| Row | gateway | postgres | chain | all |\n|---|---|---|---|---|\n| hash | 40 | 110 | | 150 |\n",
  );
  assert.deepEqual(profileTable([oneSided], "baseline", "cpu"), []);
});

test("the chart's bars go right for better and left for worse, on a scale of doublings", () => {
  const bars = [...chart([measured]).matchAll(/<rect x="(\d+)" y="\d+" width="(\d+)"/g)];
  const [better, worse] = bars.map(([, x, width]) => ({ x: Number(x), width: Number(width) }));
  assert.ok(better && worse);
  assert.equal(worse.x + worse.width, better.x);
  assert.ok(Math.abs(better.width - 2 * worse.width) <= 2);
});

test("only a page's marked part is replaced", () => {
  const page = "a\n<!-- x -->\nold\n<!-- /x -->\nb";
  assert.equal(replacePart(page, "x", "$& new\n"), "a\n<!-- x -->\n\n$& new\n\n<!-- /x -->\nb");
  assert.throws(() => replacePart(page, "y", ""), /no part marked "y"/);
});

test("the last whole result of each row is published, and never a quick one", () => {
  const again = { ...measured, seconds: 9 };
  assert.deepEqual(latestRows([runOf(measured), runOf(again), runOf(oneSided)], ["hash"]), [again]);
  assert.deepEqual(latestRows([runOf(oneSided)], ["hash"]), []);
  assert.throws(() => latestRows([{ ...runOf(measured), quick: true }], ["hash"]), /--quick/);
});

test("docs/performance.md has a place for all that is published", (t) => {
  const docs = mkdtempSync(join(tmpdir(), "tollbox-bench-"));
  t.after(() => rmSync(docs, { recursive: true }));
  mkdirSync(join(docs, "images"));
  copyFileSync(join(import.meta.dirname, "../../docs/performance.md"), join(docs, "performance.md"));
  const trends = { ledger: trendsOf([1, 2, 3, 50].map((mib) => ({ pssMib: mib, rssMib: mib, descriptors: 9 }))) };
  const files = [runOf(measured), { date, machine, minutes: 10, jobs: { shell: 5 }, trends }].map((result, index) => {
    writeFileSync(join(docs, `${index}.json`), JSON.stringify(result));
    return join(docs, `${index}.json`);
  });

  assert.deepEqual(publish(files, ["lost", "hash"], docs), ["lost"]);

  const page = readFileSync(join(docs, "performance.md"), "utf8");
  assert.match(page, /2030-01-02, on 2 cores \(Some chip\).* were not run: lost\./);
  assert.match(page, /^\| hash \| Ours \| Theirs \| 3 × 4 s \|$/m);
  assert.match(page, /^\| hash \| rate, \/s \| 4,000 \(3,900–4,100\) \| 1,000 \| 4x \| at least 2x \| met \|$/m);
  assert.match(page, /^\| ledger \| 2 → 50 \| 2 → 50 \| 9 → 9 \| grows \|$/m);
  assert.match(readFileSync(join(docs, "images/performance.svg"), "utf8"), /hash: p99/);
});
