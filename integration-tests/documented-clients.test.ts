// Runs the clients in docs/payments.md, as they are written there.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";

import { cent, patienceMs, useStack } from "./harness/index.ts";
import { FakeStripe } from "./harness/stripe.ts";
import { startTempo } from "./harness/tempo.ts";

const [tempo, stripe] = await Promise.all([startTempo(), new FakeStripe().start()]);
const stack = await useStack({ config: { payment: { tempo: tempo.config, stripe: stripe.config() } } });
after(() => Promise.all([tempo.stop(), stripe.close()]));

const page = readFileSync(join(import.meta.dirname, "../docs/payments.md"), "utf8");

/** Runs the first script under a heading, and returns what it printed. */
async function runClient(heading: string, variables: object, edit = (script) => script): Promise<string> {
  const [, script] = new RegExp(`^#+ ${heading}\n[^]*?^\`\`\`js\n([^]*?)^\`\`\``, "m").exec(page);
  const env = { TOLLBOX_URL: stack.about.gatewayUrl, ...variables };
  const options = { env, cwd: import.meta.dirname, timeout: patienceMs };
  const flags = ["--input-type=module", "--eval", edit(script)];
  return (await promisify(execFile)(process.execPath, flags, options)).stdout;
}

for (const heading of ["x402", "MPP"]) {
  test(heading, async () => {
    const printed = await runClient(heading, { WALLET_KEY: stack.about.payerKey });
    assert.match(printed, /stdout: 'hi\\n'/);
    assert.match(printed, new RegExp(`paymentProtocol: '${heading.toLowerCase()}'`));
  });
}

test("x402 version 1", async () => {
  const printed = await runClient("x402 version 1", { WALLET_KEY: stack.about.payerKey });
  assert.match(printed, /result: 42/);
});

test("MPP on Tempo", async () => {
  const wallet = await tempo.wallet();
  const printed = await runClient("MPP on Tempo", { WALLET_KEY: wallet.key, TEMPO_RPC_URL: tempo.url });
  assert.match(printed, /stdout: 'hi\\n'/);
  assert.equal((await wallet.charges())[0].amount, cent);
});

test("Cards", async () => {
  assert.match(await runClient("Cards", { SHARED_PAYMENT_TOKEN: stripe.grant(500) }), /apiKey/);
  assert.deepEqual(stripe.charges, [500]);
});

test("no client pays what a server asks, however much that is", async () => {
  const { key } = await tempo.wallet();
  const variables = { WALLET_KEY: key, TEMPO_RPC_URL: tempo.url, SHARED_PAYMENT_TOKEN: stripe.grant(2000) };
  const dearer = (script) =>
    script.replace("/exec`", "/credits`").replace(/JSON\.stringify\(.*\)/, 'JSON.stringify({ amount: "20.00" })');
  const limits = { x402: /spendControls/, MPP: /maxAmount/, "MPP on Tempo": /maxAmount|No method/, Cards: /too much/ };
  const refusals = Object.entries(limits).map(([heading, limit]) =>
    assert.rejects(runClient(heading, variables, dearer), ({ stderr }) => limit.test(/^Error: .*/m.exec(stderr)?.[0]) || assert.fail(stderr)),
  );
  await Promise.all(refusals);
});
