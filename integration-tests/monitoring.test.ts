// monitoring/, with promtool and with the real Prometheus of `tollbox up --monitor`.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { render } from "../monitoring/render.ts";
import { noBrowser, openPage } from "./harness/browser.ts";
import {
  expectProblem,
  expectResult,
  output,
  randomJob,
  readMetrics,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { testTool } from "./harness/test-tool.ts";

const inCheckout = (path) => join(import.meta.dirname, "..", path);
const read = (path) => readFileSync(inCheckout(path), "utf8");
const rules = read("monitoring/rules.yaml");
const alerts = [...rules.matchAll(/- alert: (\w+)/g)].map(([, name]) => name);

const promtool = await testTool("promtool");
const stack = await useStack({ flags: ["--monitor"] });

async function ask(path, parameters = {}) {
  const query = new URLSearchParams(parameters);
  const answer = await (await fetch(`${stack.about.prometheusUrl}/api/v1/${path}?${query}`)).json();
  assert.equal(answer.status, "success", `${query}: ${answer.error}`);
  return answer.data;
}

async function values(query) {
  const { result } = await ask("query", { query });
  return result.map(({ value }) => Number(value[1])).filter(Number.isFinite);
}

async function pay(wallet) {
  return stack.http.with(await wallet.sign()).exec(randomJob());
}

async function nextScrape() {
  const now = Date.now() / 1000;
  const scraped = 'timestamp(up{service="gateway"})';
  await waitFor("a scrape", async () => (await values(scraped))[0] > now);
}

/** Each query of each dashboard, over the last hour. */
const targets = [...render()]
  .filter(([path]) => path.endsWith(".json"))
  .flatMap(([, text]) => JSON.parse(text).panels)
  .flatMap(({ type, title, targets = [] }) =>
    targets.map(({ expr }) => ({
      type,
      title,
      query: expr.replaceAll("$namespace", ".*").replaceAll("$__range_s", "3600").replaceAll(/\$__\w+/g, "1h"),
    })),
  );

/** What the first panel with this title shows for the series with this label, or for its only one. */
async function shown(type, title, label) {
  const { result } = await ask("query", { query: targets.find((each) => each.type === type && each.title === title).query });
  return Number(result.find(({ metric }) => !label || Object.values(metric).includes(label))?.value[1]);
}

test("the generated files are current", () => {
  for (const [path, text] of render()) {
    assert.ok(readFileSync(path, "utf8") === text, `${path} is stale: run monitoring/generate`);
  }
});

test("promtool shows each alert silent and then firing, and each has a runbook entry", async () => {
  await output(promtool, ["test", "rules", inCheckout("monitoring/rules.test.yaml")]);
  const firing = /- alertname: (\w+)\n.*\n +exp_alerts:\n +- exp_labels/g;
  const tested = [...read("monitoring/rules.test.yaml").matchAll(firing)].map(([, name]) => name);
  assert.deepEqual(tested, alerts);
  const entries = [...read("docs/runbook.md").matchAll(/^### (Tollbox\w+)/gm)];
  assert.deepEqual(
    entries.map(([, name]) => name),
    alerts,
  );
});

test("the first error of a kind shows in the dashboard's own queries, and calls are counted exactly", async () => {
  // These may come before the first scrape.
  for (let i = 0; i < 7; i++) expectResult(await stack.internal.exec(randomJob()));
  await nextScrape();
  assert.equal(await shown("stat", "Our faults"), 0);

  stack.taps.executor.drop("before", "OpenSession");
  expectProblem(await stack.internal.post("/sessions", {}), 503, "unavailable");
  await nextScrape();
  const stats = ["Calls", "Our faults", "Share of faults", "HTTP 5xx"].map((title) => shown("stat", title));
  assert.deepEqual(await Promise.all(stats), [8, 1, 1 / 8, 1]);
  for (const [title, label] of [
    ["How calls ended", "unavailable"],
    ["Our faults", "sandbox_start"],
    ["HTTP replies", "503"],
  ]) {
    assert.ok((await shown("timeseries", title, label)) > 0, title);
  }
});

test("no counter is born after the start, and a duration falls in a narrow bucket", async () => {
  const metrics = async () => (await Promise.all(Object.values(stack.about.metricsUrls).map(readMetrics))).join("");
  const counters = async () => new Set((await metrics()).match(/^\w+_(total|count)\b\S*/gm));
  const before = await counters();
  expectProblem(await pay(await stack.wallet(0)), 402, /./);
  expectProblem(await stack.http.get("/nowhere"), 404, "not_found");
  expectProblem(await stack.http.get(`/proofs/0x${"0".repeat(64)}`), 404, "not_found");
  const { sessionId } = (await stack.internal.post("/sessions", {})).json;
  assert.equal((await stack.internal.post(`/sessions/${sessionId}/exec`, { command: "true" })).status, 200);
  assert.deepEqual([...(await counters()).difference(before)], []);

  // A median is a guess within its bucket, so one call of just over 30 seconds shows as 32.5.
  const bounds = (await metrics()).matchAll(/^tollbox_gateway_call_seconds_bucket{operation="exec",le="([\d.]+)"/gm);
  const seconds = [...bounds].map(([, bound]) => Number(bound)).filter((bound) => bound >= 0.01);
  assert.equal(seconds[seconds.indexOf(30) + 1], 35);
  assert.ok(seconds.slice(1).every((bound, index) => bound / seconds[index] < 1.34));
});

test("every dashboard query returns data", async () => {
  const panels = targets.map(({ query }) => query);
  assert.ok(panels.length > 50);

  // A rate needs samples on both sides of a call.
  const wallet = await stack.wallet(1000);
  let empty = panels;
  await waitFor("data", async () => {
    expectResult(await pay(wallet));
    await nextScrape();
    const found = await Promise.all(empty.map(values));
    empty = empty.filter((_, index) => found[index].length === 0);
    return empty.length === 0;
  }).catch((cause) => assert.fail(`${cause.message} These have none:\n${empty.join("\n")}`));
  assert.deepEqual(await values('sum(up{job="tollbox"})'), [5]);
});

test("the printed link opens the graphs", { skip: noBrowser }, async (context) => {
  await waitFor("the link", () => stack.output.includes(stack.about.graphsUrl));
  // A rate needs a sample from before the call.
  await waitFor("a scrape", async () => (await values("tollbox_gateway_calls_total")).length);
  expectResult(await stack.internal.exec(randomJob()));
  expectResult(await stack.internal.post("/sessions", {}));
  const page = await openPage(context, [stack.about.prometheusUrl]);
  await page.goto(stack.about.graphsUrl);
  const figure = (title) => page.locator("figure", { has: page.getByText(title, { exact: true }) }).first();
  const legend = (title) => figure(title).locator(".u-legend");
  await legend("How calls ended").getByText("ok", { exact: true }).waitFor();
  assert.doesNotMatch(await legend("How calls ended").innerText(), /store_full/);
  assert.match(await figure("Calls").innerText(), /^Calls\s+\d+$/);

  await page.getByRole("link", { name: "Sessions" }).click();
  await legend("Open").filter({ hasText: /active\s*[1-9]/ }).waitFor();
  await page.getByRole("link", { name: "Money" }).click();
  await legend("Node").filter({ hasText: /now\s*answers\s*1/ }).waitFor();
  await waitFor("the values at a time", async () => {
    await figure("Node").locator(".u-over").hover();
    return /\d\d:\d\d:\d\d/.test(await legend("Node").innerText());
  });
  const widths = await page.locator(".u-value").evaluateAll((values) => values.map(({ clientWidth }) => clientWidth));
  assert.equal(new Set(widths).size, 1, "a value of any length moves nothing");
});

test("the rules load, name only metrics that exist, and find a healthy stack quiet", async () => {
  const loaded = (await ask("rules")).groups.flatMap((group) => group.rules);
  const alerting = loaded.filter(({ type }) => type === "alerting");
  assert.deepEqual(alerting.map(({ name }) => name).sort(), alerts.toSorted());
  assert.deepEqual(
    loaded.filter(({ lastError }) => lastError),
    [],
  );
  const raised = alerting.filter(({ state }) => state !== "inactive").map(({ name }) => name);
  // Local mode runs without cgroups where it must, and this machine's disk is as full as it is.
  assert.deepEqual(
    raised.filter((name) => !["TollboxNoMemoryCeiling", "TollboxDiskFilling"].includes(name)),
    [],
  );

  const served = await ask("label/__name__/values");
  const missing = new Set(rules.match(/\b(tollbox|process)_\w+/g)).difference(new Set(served));
  // image.test.ts has certificates, and looks for this one.
  assert.deepEqual([...missing], ["tollbox_tls_certificate_expiry_timestamp_seconds"]);
  const logged = 'tollbox_grpc_calls_total{method=~".*/AppendSettlement", code="OK"} > 0';
  assert.equal((await values(logged)).length, 1);
});

test("a fault counts against its step and its operation, and a refusal does not", async () => {
  const step = (name, result) =>
    stack.metric("gateway", `tollbox_gateway_steps_total{result="${result}",step="${name}"}`);
  const faults = () => stack.metric("gateway", 'tollbox_gateway_faults_total{operation="exec"}');

  const refused = await step("hold", "refused");
  expectProblem(await pay(await stack.wallet(0)), 402, /./);
  assert.deepEqual([await step("hold", "refused"), await faults()], [refused + 1, 0]);
  stack.taps.ledger.drop("before", "AppendJob");
  expectProblem(await pay(await stack.wallet()), 503, "unavailable");
  assert.deepEqual([await step("append", "failed"), await faults()], [1, 1]);
});

test("money shows while it is on its way, and an empty gas wallet raises its alert", async () => {
  const wallet = await stack.wallet();
  expectResult(
    await stack.http
      .with(await wallet.sign({ value: 250_000n }))
      .post("/credits", { amount: 0.25 }),
  );
  await stack.chain.pauseMining();
  const paying = pay(wallet);
  const gauge = (series) => stack.metric("payment", `tollbox_payment_${series}`);
  await waitFor(
    "a cent",
    async () => (await gauge('unsettled_dollars{state="settling"}')) === 0.01,
  );
  await waitFor("its age", async () => (await gauge("oldest_settling_seconds")) > 0);
  assert.equal(await gauge('owed_dollars{kind="credit"}'), 0.25);
  await stack.chain.reset();
  await paying;

  await stack.chain.setGas(0);
  expectProblem(await pay(wallet), 503, /./);
  await waitFor("the alert", async () => (await values('ALERTS{alertname="TollboxOutOfGas"}'))[0]);
});
