import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { atLeast, atMost, p99, rate, under } from "../row.ts";
import { trendsOf } from "../soak/result.ts";
import { chart } from "./chart.ts";
import { latestRows, publish, replacePart } from "./publish.ts";
import { meets, type Result, resultOf, type RowResult } from "./result.ts";
import { asMarkdown, asText, figuresTable, profileTable } from "./table.ts";

const row = { name: "hash", work: "Ours", baseline: "Theirs", seconds: 4, figures: [rate(atLeast(2)), p99(under(1))] };
const profile = { cpu: { gateway: 40, postgres: 110.4, chain: 0 }, steps: { hold: 900 } };
const turnsOf = (p99: number, ...rates: number[]) => rates.map((rate) => ({ values: { rate, p99 }, profile }));
const measured = resultOf(row, { tollbox: turnsOf(20, 4100, 3900, 4000), baseline: turnsOf(10, 1000) });
const oneSided = resultOf(row, { tollbox: turnsOf(20, 4000), baseline: [] });

const machine = { processor: "Some chip", cores: 2, memoryGib: 8, kernel: "6.1" };
const date = "2030-01-02T03:04:05Z";
const runOf = (...rows: RowResult[]): Result => ({ date, machine, quick: false, rows });

test("a ratio on its target meets all but `under`", () => {
  const verdicts = (ratio: number) => [atLeast(1), atMost(1), under(1)].map((target) => meets(ratio, target));
  assert.deepEqual(verdicts(0.99), [false, true, true]);
  assert.deepEqual(verdicts(1), [true, true, false]);
  assert.deepEqual(verdicts(1.01), [true, false, false]);
});

test("the table has medians, spread, ratios and verdicts", () => {
  assert.equal(
    asText(figuresTable([measured])),
    "Row   Figure    Tollbox              Baseline  Ratio  Target\n" +
      "hash  rate, /s  4,000 (3,900–4,100)  1,000     4x     at least 2x  met\n" +
      "      p99, ms   20                   10        2x     under 1x     missed\n",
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
  assert.throws(() => latestRows([runOf(oneSided)], ["hash"]), /both sides of hash/);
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

  publish(files, ["hash"], docs);

  const page = readFileSync(join(docs, "performance.md"), "utf8");
  assert.match(page, /2030-01-02, on 2 cores \(Some chip\)/);
  assert.match(page, /^\| hash \| rate, \/s \| 4,000 \(3,900–4,100\) \| 1,000 \| 4x \| at least 2x \| met \|$/m);
  assert.match(page, /^\| ledger \| 2 → 50 \| 2 → 50 \| 9 → 9 \| grows \|$/m);
  assert.match(readFileSync(join(docs, "images/performance.svg"), "utf8"), /hash: p99/);
});
