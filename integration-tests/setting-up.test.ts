// `tollbox init` and `tollbox doctor`, as an operator meets them.

import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { generatePrivateKey, privateKeyToAddress } from "viem/accounts";

import { startAnvil } from "./harness/anvil.ts";
import {
  asOrdinaryUser,
  cannotChangeUser,
  cannotSell,
  cent,
  expectCharges,
  expectFields,
  output,
  psql,
  run,
  tollbox,
  useStack,
} from "./harness/index.ts";
import { whileServing } from "./harness/launch.ts";
import { freePort } from "./harness/ports.ts";
import { shell } from "./harness/shell.ts";

// Its chain stands in for Base Sepolia, and its database for the operator's own.
const stack = await useStack({ plain: true, config: { local: { first_call: false } } });
const payTo = privateKeyToAddress(generatePrivateKey());
const selling = ["--pay-to", payTo, "--network", "base-sepolia", "--rpc-url", stack.about.rpcUrl];
const runsc = join(tollbox, "../../libexec/runsc");

async function init(mode, name, ...flags) {
  const listen = `127.0.0.1:${await freePort()}`;
  const where = ["--dir", join(stack.folder, name), "--listen", listen];
  return JSON.parse(await output(tollbox, ["init", mode, ...where, ...flags, "--json"]));
}

/** Each check's worst finding, as "status: detail -> cure". */
function findingsIn({ exitCode, stdout }) {
  const { ok, checks } = JSON.parse(stdout);
  assert.equal(exitCode, ok ? 0 : 1);
  assert.equal(ok, checks.every(({ status }) => status !== "fail"));
  const found = { ok };
  for (const { check, status, detail, cure } of checks) {
    assert.equal(Boolean(cure), status !== "ok");
    if (!found[check]?.startsWith("fail")) found[check] = `${status}: ${detail} -> ${cure}`;
  }
  return found;
}
const doctor = async (...flags) => findingsIn(await run(tollbox, ["doctor", "--json", ...flags]));
const examine = (config) =>
  doctor("--config", stack.file("examined.yaml", config), "--data", join(stack.folder, "unused"));

/** The unit's command, unquoted as systemd does it. */
function commandOf(unit) {
  const words = /^ExecStart=(.*)/m.exec(readFileSync(unit, "utf8"))[1].match(/"(\\.|[^"])*"|\S+/g);
  return words.map((word) => (word.startsWith('"') ? JSON.parse(word) : word).replace(/([%$])\1/g, "$1"));
}

// An ordinary user may have no cgroups, which these modes otherwise insist on.
function allowNoCgroups(config) {
  writeFileSync(config, readFileSync(config, "utf8").replace("executor:\n", "$&  require_cgroups: off\n"));
}

test("in-house: the unit's command serves with the first keys, and every example setting is good", async () => {
  const made = await init("in-house", 'our "50%" $team');
  const keyFile = join(made.data, "keys/internal.key");
  const key = readFileSync(keyFile, "utf8").trim();
  assert.equal(statSync(keyFile).mode & 0o777, 0o600);
  assert.match(readFileSync(made.unit, "utf8"), /^Delegate=yes$/m);
  assert.match(readFileSync(made.unit, "utf8"), /^TimeoutStopSec=infinity$/m);
  writeFileSync(join(made.config, "../policy.yaml"), 'version: "1"\ndefault: allow\n');
  writeFileSync(made.config, readFileSync(made.config, "utf8").replace(/^( +)#(?! |database)/gm, "$1"));
  allowNoCgroups(made.config);

  await whileServing(commandOf(made.unit), made.data, async (about) => {
    expectFields(about, { mode: "in-house", internalApiKey: key, logKey: made.logKey });
    const found = await doctor("--data", made.data, "--pay");
    expectFields(found, { ok: true, config: /in-house mode/, database: /PostgreSQL \d/, chain: /none/ });
    expectFields(found, { namespaces: /default/, payment: /no payment/, receipt: /^ok/ });
  });
});

const noSystemd = !existsSync("/usr/bin/systemd-analyze") && "systemd-analyze is not installed";
test("systemd finds no fault in the unit", { skip: noSystemd }, async () => {
  const { unit } = await init("in-house", "a 100% plain one");
  expectFields(await run("systemd-analyze", ["verify", unit]), { exitCode: 0, stderr: /^(?![^]*tollbox)/ });
});

test("selling: the doctor asks for gas, and once that is sent, pays for a job", { skip: cannotSell }, async () => {
  const made = await init("selling", "shop", ...selling, "--public-url", "https://shop.example/", "--runsc", runsc);
  assert.match(made.logKey, /^shop\.example\/log\+/);
  writeFileSync(made.config, readFileSync(made.config, "utf8").replace("#prices", "prices"));
  allowNoCgroups(made.config);
  const before = await doctor("--config", made.config, "--data", made.data, "--pay");
  expectFields(before, { ok: false, config: /^ok: selling/, gvisor: /^ok.*default/, port: /^ok/ });
  expectFields(before, { gas: new RegExp(`^fail: ${made.gasAddress} holds 0 `), payment: /no stack/ });

  const fund = { jsonrpc: "2.0", id: 1, method: "anvil_setBalance", params: [made.gasAddress, `0x${"f".repeat(16)}`] };
  const headers = { "Content-Type": "application/json" };
  await fetch(stack.about.rpcUrl, { method: "POST", headers, body: JSON.stringify(fund) });
  const wallet = await stack.wallet();
  const paying = ["--pay", "--wallet-key-file", stack.file("wallet.key", wallet.key)];

  await whileServing(commandOf(made.unit), made.data, async () => {
    expectFields(await doctor("--data", made.data, "--pay"), { payment: /^fail.*--wallet-key-file/ });
    const found = await doctor("--data", made.data, ...paying);
    expectFields(found, { ok: true, gas: /^ok/, payment: /paid \$0\.01/, receipt: /verified 0x/ });
  });
  assert.equal(await stack.chain.balanceOf(payTo), cent);
});

test("init replaces nothing, and leaves nothing after a refusal", async () => {
  await init("in-house", "taken");
  const url = ["--public-url", "https://a.example"];
  const mistyped = payTo.replace(/[a-f]/, (letter) => letter.toUpperCase());
  for (const [name, words, stderr] of [
    ["taken", ["in-house"], /left alone/],
    ["new", [], /tollbox init selling/],
    ["new", ["selling"], /needs --pay-to/],
    ["new", ["selling", ...selling], /needs --public-url/],
    ["new", ["selling", ...selling.with(1, mistyped), ...url], /checksum/],
    ["new", ["selling", ...selling.with(3, "solana"), ...url], /base or base-sepolia/],
    ["new", ["in-house", "--pay-to", payTo], /takes no payments/],
    ["new", ["in-house", "--listen", "everywhere"], /a host and a port/],
  ]) {
    const refused = await run(tollbox, ["init", ...words, "--dir", join(stack.folder, name)]);
    expectFields(refused, { exitCode: 2, stderr });
    assert.equal(existsSync(join(stack.folder, name, "tollbox.yaml")), name === "taken");
  }
});

test("the doctor pays under a cap, here or by URL, and says when nothing answers", async () => {
  const wallet = await stack.wallet();
  const paying = ["--pay", "--wallet-key-file", stack.file("wallet.key", wallet.key)];
  const found = await doctor("--data", stack.dataFolder, ...paying);
  expectFields(found, { ok: true, kernel: /^(ok|warn)/, chain: /at block/, gateway: /^ok/, receipt: /^ok/ });

  const byUrl = ["--url", stack.about.gatewayUrl, ...paying];
  expectFields(await doctor(...byUrl), { ok: true, kernel: undefined, receipt: /^warn.*--log-key/ });
  expectFields(await doctor(...byUrl, "--max", "0.001"), { payment: /^fail.*over the cap/ });
  await expectCharges(wallet, 1, 1);
  expectFields(await doctor("--url", `http://127.0.0.1:${await freePort()}`), { gateway: /^fail/ });
});

test("the doctor names every fault at once, each with its cure, and no secret", async (context) => {
  const other = await startAnvil("--chain-id=5");
  context.after(other.stop);
  const closed = `127.0.0.1:${await freePort()}`;
  const config = {
    local: { database_url: `postgresql://user:hidden@${closed}/db` },
    payment: { pay_to: payTo, network: "base-sepolia", rpc_url: `${other.url}/?hidden` },
    executor: { runsc: "/nowhere/runsc", solts: 4 },
  };
  const found = await examine(config);
  expectFields(found, {
    config: /^fail.*examined\.yaml:\d+: executor\.solts is not a known key/,
    gvisor: /^fail.*runsc/,
    database: /^fail.*refused -> Start PostgreSQL/,
    chain: /^fail.*serves chain 5, .* -> Change payment\.rpc_url/,
  });
  assert.doesNotMatch(JSON.stringify(found), /hidden/);
  assert.ok(!existsSync(join(stack.folder, "unused")));

  const url = new URL(stack.about.databaseUrl);
  await psql(url.href, "CREATE ROLE guest LOGIN PASSWORD 'guest'");
  url.username = url.password = "guest";
  config.local.database_url = url.href;
  config.payment.rpc_url = `http://${closed}/hidden`;
  config.executor = { runsc: "/nowhere/runsc", launcher: "namespaces" };
  const next = await examine(config);
  expectFields(next, { database: /^fail.*GRANT/, chain: /^fail.*does not answer/, gvisor: /^warn/ });
  assert.doesNotMatch(JSON.stringify(next), /hidden/);
  expectFields(await examine("payments: [\n"), { ok: false, config: /^fail.*examined\.yaml/ });
});

test("a user with no cgroups is warned in local mode, and stopped in-house", { skip: await cannotChangeUser() }, async () => {
  const home = mkdtempSync(join(tmpdir(), "tollbox-home-"));
  after(() => rmSync(home, { recursive: true }));
  const sh = (script) => shell(home, script, { wrapper: asOrdinaryUser(home) });
  const local = findingsIn(await sh("tollbox doctor --json"));
  expectFields(local, { ok: true, namespaces: /^ok/, zygote: /^ok/, cgroups: /^warn.*Delegate=yes/ });
  const inHouse = await sh("tollbox init in-house >&2; tollbox doctor --config tollbox.yaml --json");
  expectFields(findingsIn(inHouse), { ok: false, cgroups: /^fail.*require_cgroups/ });
});
