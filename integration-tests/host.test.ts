// What Tollbox asks of the machine and the database that it is put on.

import assert from "node:assert/strict";
import { chmodSync, copyFileSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";

import { GvisorMirror } from "./harness/gvisor-mirror.ts";
import {
  asOrdinaryUser,
  cannotChangeUser,
  Client,
  defaultsIn,
  expectFields,
  expectResult,
  ordinaryUid,
  output,
  programFolder,
  psql,
  readMetrics,
  run,
  Sleeper,
  stranger,
  tollbox,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { whileServing } from "./harness/launch.ts";
import { checkout, shell } from "./harness/shell.ts";

const folder = realpathSync(mkdtempSync(join(tmpdir(), "tollbox-host-")));
chmodSync(folder, 0o755);
after(() => rmSync(folder, { recursive: true }));
const libexec = join(programFolder, "../libexec");

function write(name, text, mode = 0o644) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof text === "string" ? text : JSON.stringify(text), { mode });
  return path;
}

// A runsc that is nothing without the gvisor-bin beside it, where the real one stands for the kernel.
const splitRunsc = write("split/runsc", "#!/gvisor-bin/gvisor_sentry --traceback\n", 0o755);
mkdirSync(join(folder, "split/gvisor-bin"));
copyFileSync(join(libexec, "runsc"), join(folder, "split/gvisor-bin/gvisor_sentry"));
const stack = await useStack({
  plain: true,
  config: { local: { first_call: false }, executor: { runsc: splitRunsc, launcher: "gvisor", pool: 0 } },
});
const shop = { pay_to: stranger(), network: "base-sepolia", rpc_url: stack.about.rpcUrl };

test("gVisor runs with its kernel in gvisor-bin", async () => {
  expectResult(await stack.internal.exec({ command: "dmesg; ls /gvisor-bin" }), {
    stdout: /gVisor/,
    stderr: /No such file/,
  });
});

test("one command installs the latest gVisor, and only if it has the published hash", async () => {
  const mirror = await GvisorMirror.start();
  const install = () => shell(folder, `umask 077; '${libexec}/install-gvisor' 'our gvisor'`, { variables: mirror.variables });
  const runsc = join(folder, "our gvisor/runsc");
  const releases = () => readdirSync(dirname(runsc)).filter((name) => name !== "runsc");

  expectFields(await install(), { exitCode: 0, stderr: /runsc is runsc version release-20260928\.0/ });
  assert.equal(statSync(join(realpathSync(runsc), "../gvisor-bin/gvisor_sentry")).mode & 0o777, 0o755);
  expectFields(await install(), { exitCode: 0 });
  assert.equal(mirror.downloads, 1);

  await mirror.publish("20261005.0");
  mirror.archive = Buffer.concat([mirror.archive, Buffer.of(0)]);
  expectFields(await install(), { exitCode: 1, stderr: /does not have the published hash/ });
  mirror.published = "<html>";
  expectFields(await install(), { exitCode: 1, stderr: /no SHA-512/ });
  assert.match(await output(runsc, []), /20260928/);
  assert.equal(releases().length, 1);

  for (const version of ["20261012.0", "20261019.0"]) {
    await mirror.publish(version);
    expectFields(await install(), { exitCode: 0 });
  }
  assert.match(await output(runsc, []), /20261019/);
  assert.equal(releases().length, 2);
});

test("`init selling` installs it, and leaves nothing if it cannot", async () => {
  const init = `tollbox init selling --dir shop --pay-to ${shop.pay_to} --rpc-url ${shop.rpc_url} --public-url https://a.example`;
  expectFields(await shell(folder, init), { exitCode: 1, stderr: /could not be downloaded[^]*--runsc/ });
  assert.deepEqual(readdirSync(join(folder, "shop")), []);

  const { variables } = await GvisorMirror.start();
  expectFields(await shell(folder, init, { variables }), { exitCode: 0 });
  assert.match(readFileSync(join(folder, "shop/tollbox.yaml"), "utf8"), /^ {2}runsc: "gvisor\/runsc"$/m);
  assert.match(await output(join(folder, "shop/gvisor/runsc"), []), /20260928/);
});

test("a new shop on a main network refuses an old gVisor, and the doctor says so", async () => {
  const runsc = write("old/runsc", "#!/bin/sh\necho runsc version release-20200101.0\n", 0o755);
  const config = write("old.yaml", { payment: { ...shop, network: "base" }, executor: { runsc } });
  const { stdout } = await run(tollbox, ["doctor", "--config", config, "--data", join(folder, "unused")]);
  assert.match(stdout, /is of 2020-01-01, over a year old[^]*install-gvisor[^]*allow_old_runsc/);
});

const noSubordinates =
  (await cannotChangeUser()) || (!existsSync("/usr/bin/newuidmap") && "the package uidmap is not installed");

test("a shop that is not root refuses to start with no ids for its sandboxes", { skip: await cannotChangeUser() }, async () => {
  const home = join(folder, "no-ids");
  const config = write("no-ids/config.yaml", { payment: shop, executor: { listen: "unix:e.sock", require_cgroups: false } });
  const refused = await shell(home, `tollbox-executor --config ${config}`, { wrapper: withIds(home, "") });
  expectFields(refused, { exitCode: 78, stderr: /another user than the one who has the keys.*usermod --add-subuids/ });
});

/** Runs its arguments as an ordinary user, in a mount namespace where these are the subordinate ids. */
function withIds(home, ranges) {
  const mount = `for f in /etc/subuid /etc/subgid; do [ ! -e $f ] || mount -n --bind "$0" $f; done; exec "$@"`;
  return ["unshare", "--mount", "--propagation", "private", "sh", "-ec", mount, write("ids", ranges), ...asOrdinaryUser(home)];
}

test("with them, its sandboxes are not the user who has the keys", { skip: noSubordinates }, async () => {
  const data = join(folder, "ids-home/data");
  const config = write("ids-home/config.yaml", {
    gateway: { public_url: "https://a.example" },
    payment: shop,
    executor: { require_cgroups: false, launcher: "namespaces", pool: 0 },
  });
  const up = [...withIds(dirname(data), `${ordinaryUid}:900000:100\n`), tollbox, "up", "--port", "0", "--config", config, "--data", data];
  await whileServing(up, data, async (about) => {
    const client = new Client(about.gatewayUrl).with({ "X-API-Key": about.internalApiKey });
    const sleeper = new Sleeper();
    const reply = client.exec({ command: sleeper.command, timeout_ms: 60_000 });
    const { uid, gid } = statSync(`/proc/${await waitFor("the job", () => sleeper.pids()[0])}`);
    sleeper.wake();
    expectResult(await reply);
    assert.deepEqual([uid, gid, statSync(join(data, "keys/gas.key")).uid], [900099, 900099, ordinaryUid]);
    expectFields(await run(tollbox, ["run", "--data", data, "--gvisor", "--", "dmesg"]), { exitCode: 0, stdout: /gVisor/ });
    assert.match(await readMetrics(about.metricsUrls.executor), /^tollbox_executor_gvisor_release_timestamp_seconds 1\.?\d{4}/m);
  });
  const opened = readFileSync(join(data, "selling-since"), "utf8");
  assert.equal(opened, `base-sepolia ${defaultsIn(data).executor.selling_since}\n`);
});

test("the host check names each obstacle and its cure, and passes once that is applied", async () => {
  const [bwrap, executor] = [join(folder, "a [b]/bwrap"), join(folder, "tollbox-executor")];
  const check = (settings) => {
    const usual = {
      "kernel/osrelease": "6.8.0-31-generic",
      "user/max_user_namespaces": "100",
      "kernel/unprivileged_userns_clone": "1",
      "kernel/apparmor_restrict_unprivileged_userns": "0",
    };
    for (const [name, value] of Object.entries({ ...usual, ...settings })) write(`host/proc/sys/${name}`, `${value}\n`);
    return run(join(libexec, "check-host"), [bwrap, executor, join(folder, "host")]);
  };
  expectFields(await check({}), { exitCode: 0, stderr: "" });
  expectFields(await check({ "kernel/osrelease": "5.14.0-427.el9" }), { exitCode: 0 });
  const all = { "kernel/osrelease": "5.4.0", "user/max_user_namespaces": "0", "kernel/unprivileged_userns_clone": "0" };
  expectFields(await check(all), { exitCode: 1, stderr: /5\.14 or later[^]*max_user_namespaces=65536[^]*userns_clone=1/ });

  const ubuntu = { "kernel/apparmor_restrict_unprivileged_userns": "1" };
  const { exitCode, stderr } = await check(ubuntu);
  assert.equal(exitCode, 1);
  const [, file, profile] = /^sudo tee (\S+) .*\n([^]*)^PROFILE\nsudo apparmor_parser --replace \1$/m.exec(stderr);
  for (const path of [`${folder}/a \\[b\\]/bwrap`, executor]) {
    assert.ok(profile.includes(` "${path}" flags=(unconfined) {\n  userns,\n}`), profile);
  }
  write(`host${file}`, profile.replace(executor, "/another/checkout"));
  expectFields(await check(ubuntu), { exitCode: 1 });
  write(`host${file}`, profile);
  expectFields(await check(ubuntu), { exitCode: 0 });
});

test("an owner who is no superuser can give each service its role", async () => {
  const urlOf = (user) => Object.assign(new URL(stack.about.databaseUrl), { username: user, password: "pass", pathname: "/managed" }).href;
  const migrate = (service, user) =>
    output(`${tollbox}-${service}`, ["--migrate", "--config", write("migrate.yaml", { [service]: { database_url: urlOf(user) } })]);
  await psql(stack.about.databaseUrl, "CREATE ROLE renter LOGIN CREATEROLE PASSWORD 'pass'", "CREATE DATABASE managed OWNER renter");
  // One schema is older than the roles.
  await migrate("payment", "renter");

  const apply = `\\include '${join(checkout, "scripts/database-roles.sql")}'`;
  await psql(urlOf("renter"), apply, apply);

  for (const service of ["payment", "iam", "ledger"]) {
    await psql(urlOf("renter"), `ALTER ROLE tollbox_${service} PASSWORD 'pass'`);
    await migrate(service, `tollbox_${service}`);
  }
  assert.equal(await psql(urlOf("tollbox_payment"), "SELECT count(*) FROM payment.charges"), "0");
  await assert.rejects(psql(urlOf("tollbox_payment"), "TABLE ledger.entries"), /permission denied/);
  assert.equal(await psql(urlOf("renter"), "SELECT count(*) FROM ledger.entries"), "0");
});

test("a ledger with nowhere to keep its checkpoint does not start, and one that has reports its disk", async () => {
  const { database_url, log_key_file } = defaultsIn(stack.dataFolder).ledger;
  for (const more of [{}, { checkpoint_file: join(folder, "missing/checkpoint") }]) {
    const config = write("ledger.yaml", { ledger: { listen: `unix:${folder}/l.sock`, database_url, log_key_file, ...more } });
    expectFields(await run(`${tollbox}-ledger`, ["--config", config]), { exitCode: 78, stderr: /ledger\.checkpoint_file must/ });
  }
  const [free, size] = await Promise.all(["free_bytes", "bytes"].map((name) => stack.metric("ledger", `tollbox_ledger_disk_${name}`)));
  assert.ok(free > 0 && free < size);
});
