// `tollbox mcp`, as a desktop client starts it.

import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";

import { atOnce, cent, randomJob, tollbox, useStack, waitFor } from "./harness/index.ts";
import { clientInfo, expectAnswer, expectRefusal } from "./harness/mcp.ts";
import { readFromCheckout } from "./harness/policies.ts";

const stack = await useStack();

async function start(args, env = {}, [client, Transport] = [new Client(clientInfo), StdioClientTransport]) {
  await client.connect(new Transport({ command: tollbox, args, env, stderr: "ignore" }));
  after(() => client.close());
  const names = (await client.listTools()).tools.map(({ name }) => name);
  return { client, names, call: (name, args) => client.callTool({ name, arguments: args }) };
}

async function withWallet(...flags) {
  const TOLLBOX_WALLET_KEY = generatePrivateKey();
  const { address } = privateKeyToAccount(TOLLBOX_WALLET_KEY);
  await stack.chain.mint(address, 100n * cent);
  const bridge = await start(["mcp", "--url", stack.about.gatewayUrl, ...flags], { TOLLBOX_WALLET_KEY });
  const charges = async () => (await stack.chain.charges(address)).map(({ amount }) => amount / cent);
  return { ...bridge, charges };
}

test("it pays from a wallet, and calls at once cannot pass its caps", async () => {
  const { call, names, charges } = await withWallet("--budget", "0.03", "--max", "0.02");
  assert.ok(!names.includes("sandbox_upload"));
  const dear = await call("tool_compute_sandbox", { python_code: "result = 1" });
  expectRefusal(dear, "not_paid", /\$0\.15, over the cap of \$0\.02/);

  const results = await atOnce(6, () => call("exec", randomJob()));

  const refused = results.filter(({ isError }) => isError);
  assert.equal(refused.length, 3);
  for (const result of refused) expectRefusal(result, "not_paid", /budget of \$0\.03/);
  assert.deepEqual(await charges(), [1n, 1n, 1n]);
});

test("a lost answer is asked for again with the same payment", async () => {
  const { call, charges } = await withWallet("--budget", "0.01");
  const trap = stack.taps.payment.drop("after", "Capture");
  const result = call("exec", randomJob());
  await waitFor("a capture", () => stack.taps.payment.count("Capture") > 0 && stack.taps.payment.count("Release") > 0);
  trap.lift();
  expectAnswer(await result, { replayed: true });
  assert.deepEqual([stack.runs, await charges()], [1, [1n]]);
});

test("it uses a key, and speaks 2026-07-28 to a client that does", async () => {
  const client = new v2.Client(clientInfo, { versionNegotiation: { mode: "auto" } });
  const env = { TOLLBOX_URL: stack.about.gatewayUrl, TOLLBOX_API_KEY: stack.about.internalApiKey };
  const { call } = await start(["mcp"], env, [client, StdioV2]);
  assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28");
  expectAnswer(await call("exec", { command: "echo hi" }), { paymentProtocol: "internal" });
  await assert.rejects(start(["mcp"], { ...env, TOLLBOX_API_KEY: "tb_wrong" }), /401/);
});

test("a call never goes to a session with another label, nor to one older than that which ended", async () => {
  const { call } = await start(["mcp", "--data", stack.dataFolder, "--budget", "1"]);
  for (const label of ["bob", "alice"]) expectAnswer(await call("sandbox_start", { wallet_address: label }), { paymentProtocol: "x402" });
  const exec = (label, command) => call("sandbox_exec", { kind: "bash", wallet_address: label, command });
  expectAnswer(await call("sandbox_stop", { wallet_address: "alice" }), { state: "stopped" });

  for (const label of ["alice", "anon", "carol"]) assert.equal((await exec(label, "touch stray")).isError, true, label);

  expectAnswer(await exec("Bob", "ls"), { stdout: "" });
  expectAnswer(await call("sandbox_stop", { wallet_address: "bob" }), { state: "stopped" });
});

test("the documented config moves files through the shared folder, and no further", async () => {
  const folder = join(stack.folder, "shared");
  mkdirSync(folder);
  const bytes = randomBytes(9 << 20);
  writeFileSync(join(folder, "in.bin"), bytes);
  const [, documented] = /```json\n([^`]*"--share"[^`]*)```/.exec(readFromCheckout("docs/mcp.md"));
  const { args } = JSON.parse(documented).mcpServers.tollbox;
  args[args.indexOf("--data") + 1] = stack.dataFolder;
  args[args.indexOf("--share") + 1] = folder;
  const { call, names } = await start(args);
  assert.deepEqual(names.slice(-2), ["sandbox_upload", "sandbox_download"]);

  expectRefusal(await call("sandbox_upload", { path: "in.bin" }), "refused", /sandbox_start/);
  expectAnswer(await call("sandbox_start", {}), { paymentProtocol: "x402" });
  const sha256 = createHash("sha256").update(bytes).digest("hex");
  expectAnswer(await call("sandbox_upload", { path: "in.bin" }), { sha256 });
  const command = "cp in.bin out.bin; sha256sum < out.bin";
  const summed = await call("sandbox_exec", { kind: "bash", wallet_address: "anon", command });
  expectAnswer(summed, { stdout: `${sha256}  -\n` });
  expectAnswer(await call("sandbox_download", { path: "out.bin", to: "results/" }), { sha256 });
  assert.ok(readFileSync(join(folder, "results/out.bin")).equals(bytes));

  expectRefusal(await call("sandbox_download", { path: "in.bin" }), "invalid_request", /exists/);
  const outside = await call("sandbox_upload", { path: "../config.yaml" });
  expectRefusal(outside, "invalid_request", /must be a path inside/);
  expectAnswer(await call("sandbox_stop", {}), { state: "stopped" });
});
