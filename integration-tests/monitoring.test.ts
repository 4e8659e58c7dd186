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

test("every dashboard query returns data", async () => {
  const panels = [...render()]
    .filter(([path]) => path.endsWith(".json"))
    .flatMap(([, text]) => JSON.parse(text).panels)
    .flatMap((panel) => panel.targets ?? [])
    .map(({ expr }) => expr.replaceAll("$namespace", ".*").replaceAll(/\$__\w+/g, "5m"));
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
  const page = await openPage(context, [stack.about.prometheusUrl]);
  await page.goto(stack.about.graphsUrl);
  await page.locator("figure span", { hasText: /^exec [\d.]+\/s/ }).waitFor();
  await page.getByRole("link", { name: "Money" }).click();
  await page.locator("figure span", { hasText: /^balance [\d,]+/ }).waitFor();
  assert.ok((await page.locator("svg path").count()) > 10);
});

async function nextScrape() {
  const now = Date.now() / 1000;
  const scraped = 'timestamp(up{service="gateway"})';
  await waitFor("a scrape", async () => (await values(scraped))[0] > now);
}

test("the rules load, name only metrics that exist, and find a healthy stack quiet", async () => {
  const loaded = (await ask("rules")).groups.flatMap((group) => group.rules);
  const alerting = loaded.filter(({ type }) => type === "alerting");
  assert.deepEqual(alerting.map(({ name }) => name).sort(), alerts.toSorted());
  assert.deepEqual(
    loaded.filter(({ lastError }) => lastError),
    [],
  );
  const raised = alerting.filter(({ state }) => state !== "inactive").map(({ name }) => name);
  // Local mode runs without cgroups where it must.
  assert.deepEqual(
    raised.filter((name) => name !== "TollboxNoMemoryCeiling"),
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

  expectProblem(await pay(await stack.wallet(0)), 402, /./);
  assert.deepEqual([await step("hold", "refused"), await faults()], [1, 0]);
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
