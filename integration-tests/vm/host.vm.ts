// The archive on a machine with systemd, cgroups v2, swap and AppArmor, used as the manual says.
// Each test leaves the machine as the next one needs it.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";

import { expectFields } from "../harness/expect.ts";
import { GvisorMirror } from "../harness/gvisor-mirror.ts";
import { Stack, stranger } from "../harness/index.ts";
import { commandsIn } from "../harness/manual.ts";
import { checkout, shell } from "../harness/shell.ts";
import { quote, startGuest } from "./guest.ts";

const release = join(checkout, "build/vm/release");
// The executor's tests go beside the archive, with the libraries that only they need.
const gathered = await shell(release, `cp ../../release/tests/executor_test .
  ldd executor_test | grep -oP '/\\S+/lib(gtest|gmock)\\S+' | xargs cp -t .`);
expectFields(gathered, { exitCode: 0 });

const guest = await startGuest({ name: "host", memoryMib: 3072, cpus: 1, ownClock: true, folders: { "/mnt": release } });
after(() => guest.stop());
// A job that could swap would outgrow its limit.
await guest.succeed("[ -e /swap ] || { (umask 077; fallocate -l 2G /swap); mkswap /swap; swapon /swap; }");

const alice = { user: "alice" };
const guide = "docs/guides/production.md";

const cgroupOf = async (pid) => (await guest.succeed(`cut -d: -f3 /proc/${pid}/cgroup`)).trim();
/** The groups that executors have made for their sandboxes. */
const findTrees = "find /sys/fs/cgroup -name 'tollbox-sandboxes-*' -prune -print 2>/dev/null || :";
const awaitNoGroups = () => guest.until("! find /sys/fs/cgroup -name 'tollbox*' | grep .");

/** There is one executor, whose sandboxes are just below this unit, with all three controllers. */
async function expectSandboxesIn(unit) {
  const tree = (await guest.succeed(findTrees)).trim();
  assert.match(tree, new RegExp(`^/sys/fs/cgroup/${unit}/tollbox-sandboxes-[\\w-]+$`));
  assert.equal(await guest.succeed(`cat ${tree}/{cgroup.subtree_control,memory.swap.max}`), "cpu memory pids\n0\n");
  return tree;
}

/** The kernel kills a job that outgrows its memory, and counts that in this group. */
async function expectMemoryCap(tree, tollbox) {
  const request = { command: "dd if=/dev/zero of=/dev/null bs=700M count=1", timeout_ms: 60_000 };
  const { stdout } = await guest.run(`${tollbox} call exec ${quote(JSON.stringify(request))}`, alice);
  expectFields(JSON.parse(stdout), { exitCode: 137, limitExceeded: "memory" });
  assert.match(await guest.succeed(`cat ${tree}/memory.events`), /^oom_kill [1-9]/m);
}

test("the archive installs, and the host check finds nothing", async () => {
  const commands = commandsIn(guide, "libexec/check-host");
  const [name] = /tollbox-\S+\.tar\.gz/.exec(commands);
  // tar goes by a file's content, and not by its name.
  const installed = await guest.run(`ln -s /mnt/tollbox.tar ${name}\n${commands}`, alice);
  assert.deepEqual(installed, { exitCode: 0, stdout: "", stderr: "" });
});

test("the quick start gives an ordinary user real limits, and outlasts the login under nohup", async () => {
  const pid = (await guest.succeed("nohup tollbox up >up.log 2>&1 & echo $!", alice)).trim();
  const said = await guest.until(`grep -q 'is serving' up.log || [ ! -e /proc/${pid} ]; cat up.log`, alice);
  assert.match(said, /Paid \$0\.01 .* got 42\n\s+Verified its receipt[^]*is serving/);
  assert.doesNotMatch(said, /WITHOUT CGROUPS/);
  const tree = await expectSandboxesIn("user.slice/user-1000.slice/user@1000.service/app.slice/tollbox-\\w+.scope");

  assert.match(await guest.succeed(commandsIn("README.md", "tollbox verify"), alice), /^42$[^]*Verified/m);
  await expectMemoryCap(tree, "tollbox");

  // systemd would stop the user's manager 10 seconds after the last session had emptied.
  await guest.logOut("alice");
  await guest.succeed(`sleep 12; systemctl is-active user@1000.service; curl -f http://127.0.0.1:8402/healthz; kill ${pid}`);
  await awaitNoGroups();
});

// With no database to make or reach, `up` gets only as far as starting the services.
const config = { payments: "off", local: { database_url: "postgresql:///none?host=/nonexistent" } };
const upWithoutDatabase = (name) => `tollbox up --port 0 --config /tmp/bare.yaml --data /tmp/${name}`;
await guest.succeed("cat >/tmp/bare.yaml", { input: JSON.stringify(config) });

test("root in a shell gets a scope of its own too", async () => {
  const pid = (await guest.succeed(`${upWithoutDatabase("root")} >up.log 2>&1 & echo $!`)).trim();
  await guest.until(`grep -q memory "$(${findTrees})/cgroup.subtree_control"`);
  await expectSandboxesIn("system.slice/tollbox-\\w+.scope");
  assert.match(await cgroupOf(pid), /^\/system\.slice\/tollbox-\w+\.scope\/main$/);
  await guest.succeed(`kill -KILL ${pid}`);
  await awaitNoGroups();
});

for (const [where, user, flags] of [
  ["a service", "root", "--wait --pipe"],
  ["a user's service", "alice", "--user --wait --pipe"],
  ["a scope with a memory limit", "root", "--scope --property MemoryMax=2G"],
]) {
  test(`in ${where} that is not delegated, it neither writes nor leaves, and names the cure`, async () => {
    const refused = await guest.run(`systemd-run --quiet --collect ${flags} ${upWithoutDatabase(`refused-${user}`)}`, { user });
    expectFields(refused, { exitCode: 1, stderr: /no group at or above \S+\/run-[\w-]+\.(service|scope) is delegated.*Delegate=yes/ });
  });
}

test("nor does an executor by itself write into a user's service that is not delegated", async () => {
  await guest.succeed(`echo 'executor: {listen: "unix:bare.sock"}' >bare.yaml`, alice);
  const executor = "/opt/tollbox/bin/tollbox-executor --config bare.yaml";
  const refused = await guest.run(`systemd-run --quiet --collect --user --wait --pipe ${executor}`, alice);
  expectFields(refused, { exitCode: 78, stderr: /no group at or above \S+\/run-[\w-]+\.service is delegated.*Delegate=yes/ });
});

function expectEveryLauncher(report) {
  for (const check of ["cgroups +v2", "namespaces", "zygote", "gvisor"]) assert.match(report, new RegExp(`^ok +${check} `, "m"));
}

const awaitServing = (times) =>
  guest.until(`(($(journalctl --unit tollbox --output cat | grep -c 'is serving') == ${times}))`);

test("the unit serves, and the doctor passes it", async () => {
  await guest.succeed(commandsIn(guide, "systemctl enable"), alice);
  await awaitServing(1);
  const report = await guest.succeed(commandsIn(guide, "doctor --pay"), alice);
  expectEveryLauncher(report);

  await guest.succeed("systemctl daemon-reload");
  const tree = await expectSandboxesIn("system.slice/tollbox.service");
  await expectMemoryCap(tree, "sudo -u tollbox env -C /var/lib/tollbox tollbox");
  assert.equal(await guest.succeed("systemctl show --property NRestarts tollbox"), "NRestarts=0\n");
});

// Debian's kernel cannot restrict every program as Ubuntu's does. This profile does it for those that
// a test starts in it, unless they have a profile of their own.
const restricted = `abi <abi/4.0>,
profile restricted flags=(attach_disconnected) {
  capability, network, unix, signal, ptrace, mount, umount, pivot_root,
  / r,
  /** rwlkmpix,
}`;

test("AppArmor's refusal names the host check, whose profile loads and cures it", async () => {
  await guest.succeed("apparmor_parser --replace", { input: restricted });
  const inProfile = (command) => guest.run(`aa-exec --profile restricted -- env ${command}`, alice);
  const bwrap = "/opt/tollbox/libexec/bwrap --unshare-user --unshare-net --ro-bind / / cat /proc/self/attr/current";
  await guest.succeed(`echo 'executor: {listen: "unix:e.sock", require_cgroups: false, launcher: namespaces}' >e.yaml`, alice);
  expectFields(await inProfile("/opt/tollbox/bin/tollbox-executor --config e.yaml"), { exitCode: 78, stderr: /AppArmor.*check-host/ });

  // The one setting of Ubuntu's is shown to the check in a copy.
  await guest.succeed(`mkdir -p ubuntu; ln -sfn /etc ubuntu/etc
    for name in kernel/osrelease user/max_user_namespaces; do cat /proc/sys/$name | install -D /dev/stdin ubuntu/proc/sys/$name; done
    echo 1 >ubuntu/proc/sys/kernel/apparmor_restrict_unprivileged_userns`, alice);
  const check = () => guest.run("/opt/tollbox/libexec/check-host '' '' ubuntu", alice);
  const { exitCode, stderr } = await check();
  assert.equal(exitCode, 1);
  await guest.succeed(stderr.slice(stderr.indexOf("sudo tee")), alice);

  expectFields(await check(), { exitCode: 0 });
  expectFields(await inProfile(bwrap), { exitCode: 0, stdout: /^tollbox-\w+-bwrap / });
});

test("systemd brings it back after SIGKILL, and it works in those profiles", async () => {
  const before = await expectSandboxesIn("system.slice/tollbox.service");
  await guest.succeed("systemctl kill --kill-whom main --signal KILL tollbox");
  await awaitServing(2);
  assert.notEqual(await expectSandboxesIn("system.slice/tollbox.service"), before);
  const profile = await guest.succeed("cat /proc/$(jq .pids.executor /var/lib/tollbox/data/local.json)/attr/current");
  assert.match(profile, /^tollbox-\w+-executor /);
  const report = await guest.succeed("sudo -iu tollbox tollbox doctor", alice);
  expectEveryLauncher(report);
});

test("an upgrade keeps the books, and a stop leaves no group", async () => {
  await guest.succeed(commandsIn(guide, "systemctl stop"), alice);
  await awaitServing(3);
  assert.match(await guest.succeed(commandsIn(guide, "tollbox audit"), alice), /The books balance/);

  await guest.succeed("systemctl stop tollbox");
  assert.equal(await guest.succeed("systemctl show --property Result tollbox"), "Result=success\n");
  await awaitNoGroups();
});

test("a shop's unit runs gVisor as one of its subordinate users, with real limits", async (t) => {
  // It lends its chain.
  const host = await Stack.start({ plain: true, config: { local: { first_call: false } } });
  t.after(() => host.close());
  const mirror = (await GvisorMirror.start()).variables.TOLLBOX_GVISOR_MIRROR;
  for (const url of [host.about.rpcUrl, mirror]) await guest.expose(Number(new URL(url).port));

  // The mirror's runsc is a stub, since an emulated processor is slow to unpack a real one.
  await guest.succeed(`useradd --create-home --home-dir /var/lib/shop shop
    sudo -iu shop TOLLBOX_GVISOR_MIRROR=${mirror} tollbox init selling --network base-sepolia \\
      --pay-to ${stranger()} --rpc-url ${host.about.rpcUrl} --public-url https://tollbox.example
    cat /opt/tollbox/libexec/runsc >/var/lib/shop/gvisor/runsc
    cp /var/lib/shop/tollbox.service /etc/systemd/system/shop.service
    systemctl start shop`);
  await guest.until("journalctl --unit shop --output cat | grep 'is serving in selling mode'");
  const tree = await expectSandboxesIn("system.slice/shop.service");
  await expectMemoryCap(tree, "sudo -u shop env -C /var/lib/shop tollbox");

  const [, first, count] = (await guest.succeed("grep ^shop: /etc/subuid")).split(":").map(Number);
  const users = await guest.until(`pgrep -f ^runsc-sandbox | xargs ps -o uid= -p | sort -u`);
  assert.equal(Number(users), first + count - 1);
  assert.equal(await guest.succeed("stat --format '%U %a' /var/lib/shop/data/keys/gas.key"), "shop 600\n");

  await guest.succeed("systemctl stop shop");
  await awaitNoGroups();
});

/** Runs the executor's own tests, in a scope that is delegated to them. Each filter must match one. */
async function expectExecutorTests(filters, leftOut = []) {
  const filter = `${filters.join(":")}-${leftOut.join(":")}`;
  const printed = await guest.succeed(`install -D /mnt/executor_test /opt/tollbox/tests/executor_test
    export LD_LIBRARY_PATH=/opt/tollbox/lib:/mnt TOLLBOX_TEST_SLOW_MACHINE=1
    systemd-run --quiet --scope --property Delegate=yes /opt/tollbox/tests/executor_test --gtest_filter=${quote(filter)}`,
    { timeoutMs: 1_800_000 });
  assert.doesNotMatch(printed, /SKIPPED/);
  for (const each of filters) assert.match(printed, new RegExp(`OK \\] ${each.replaceAll("*", "\\w*")} `));
}

// Each sandbox of the zygote's or gVisor's takes seconds here, so they run what depends on the host.
const onTheHost = [
  "Limits.CpuTimeIsSummedOverProcesses",
  "Limits.AKillForMemoryThatOthersUsedIsOurFault",
  "Isolation.NoOtherJob",
  "Isolation.NeverRootOnTheHostAndNoPrivileges",
];
const executorTests = {
  namespaces: ["Limits.*", "Isolation.*", "Sessions.TooM*", "Sessions.OneKilledForMemory*", "Saves.AnArchiveOfAMillion*"],
  zygote: [...onTheHost, "Limits.MemoryStopsAHog", "Zygotes.LimitsHoldAForkedJob", "Zygotes.AForkedJobHasTheWalls*"],
  gvisor: [...onTheHost, "Isolation.NoHostFile"],
};

for (const [launcher, patterns] of Object.entries(executorTests)) {
  test(`the executor's limits and isolation hold under ${launcher}`, async () => {
    await expectExecutorTests(patterns.map((pattern) => `${pattern}/${launcher}`));
  });
}

const skip = !process.env.TOLLBOX_TEST_LONG && "it needs scripts/test --long";

test("every other limit and wall holds under gvisor too", { skip }, async () => {
  // gVisor answers every system call itself, and so has no list of them.
  const leftOut = [...executorTests.gvisor, "Isolation.CallsOutsideTheAllowListFail"].map((name) => `${name}/gvisor`);
  await expectExecutorTests(["Limits.*/gvisor", "Isolation.*/gvisor"], leftOut);
});

test("an executor that is killed takes its sandboxes with it, and the next sweeps its groups", async () => {
  await expectExecutorTests(["Program.SandboxesDieWithIt*"]);
});

test("a larger session's files are on a disk, and do not count as its memory", async () => {
  await expectExecutorTests(["namespaces", "gvisor"].map((launcher) => `SessionFiles.OfALargerSessionAreOnADisk*/${launcher}`));
});
