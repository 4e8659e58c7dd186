// `tollbox session`, `tollbox snapshot` and `tollbox shell`, from a shell and under tmux.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";

import { expectCharges, expectFields, tollbox, useStack, waitFor } from "./harness/index.ts";
import { listen } from "./harness/ports.ts";
import { shell } from "./harness/shell.ts";

const launcher = process.env.TOLLBOX_TEST_LAUNCHER;
const config = { local: { first_call: false }, ...(launcher && { executor: { launcher } }) };
const stack = await useStack({ plain: true, config });
const onlyOnce = { skip: launcher && "It does not depend on the launcher." };
const untilGo = "until [ -e go ]; do sleep 0.05; done";

/** Someone with a wallet, a folder and no sessions. Those that they leave are ended afterwards. */
async function user(context, gatewayUrl = stack.about.gatewayUrl) {
  const wallet = await stack.wallet();
  const folder = mkdtempSync(join(stack.folder, "user-"));
  const variables = {
    TOLLBOX_URL: gatewayUrl,
    TOLLBOX_WALLET_KEY: wallet.key,
    TOLLBOX_LOG_KEY: stack.about.logKey,
    XDG_STATE_HOME: join(folder, "state"),
  };
  context.after(() => stack.cli("session", "kill", "--all"));
  const sh = (script) => shell(folder, `umask 022\n${script}`, { variables });
  async function ok(script) {
    const { exitCode, stdout, stderr } = await sh(script);
    assert.equal(exitCode, 0, stderr);
    return stdout;
  }
  /** Starts `tollbox`, whose output so far is in `printed`. */
  function begin(...args) {
    const env = { ...process.env, ...variables, TOLLBOX_PROGRESS: "on" };
    const child = spawn(tollbox, args, { cwd: folder, env, stdio: ["ignore", "pipe", "pipe"] });
    context.after(() => child.kill("SIGKILL"));
    const printed = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"]) child[name].on("data", (text) => (printed[name] += text));
    const shows = (name, pattern) => waitFor(`${pattern} in ${name}`, () => pattern.test(printed[name]));
    return { child, printed, shows, exitCode: once(child, "close").then(([code]) => code) };
  }
  const status = async () => JSON.parse(await ok("tollbox session status --json")).sessions;
  return { wallet, folder, sh, ok, begin, status };
}

/** A way to the gateway whose connections can be cut, and whose long replies can be held up. */
async function shakyNetwork(context) {
  const sockets = new Set();
  const network = { holdsAfter: Infinity, cut: () => sockets.forEach((socket) => socket.destroy()), url: "" };
  const server = createServer((near) => {
    const far = connect(Number(new URL(stack.about.gatewayUrl).port), "127.0.0.1");
    for (const [from, to] of [[near, far], [far, near]]) {
      sockets.add(from);
      from.on("error", () => to.destroy()).pipe(to);
    }
    far.on("data", () => far.bytesRead > network.holdsAfter && far.unpipe(near));
  });
  network.url = `http://${await listen(server)}`;
  context.after(() => (network.cut(), server.close()));
  return network;
}

/** A window with bash in it, on a tmux server of its own. */
async function terminal(context, { ok, sh }) {
  const tmux = (words) => ok(`tmux -S tmux.sock ${words}`);
  await tmux(`-f /dev/null new-session -d -x 100 -y 30 "PS1='local> ' bash --norc"`);
  context.after(() => sh("tmux -S tmux.sock kill-server"));
  async function shows(pattern) {
    let screen = "";
    const look = async () => pattern.test((screen = await tmux("capture-pane -p -J -S -")));
    await waitFor(String(pattern), look).catch(() => assert.match(screen, pattern));
  }
  const type = (line) => tmux(`send-keys -l '${line.replaceAll("'", "'\\''")}' \\; send-keys Enter`);
  await shows(/local> /);
  return { tmux, shows, type };
}

test("shell is a terminal with Ctrl-C and a size, and puts its new session away", async (context) => {
  const network = await shakyNetwork(context);
  const me = await user(context, network.url);
  const { tmux, shows, type } = await terminal(context, me);
  await type(`stty -g > before; tollbox shell --name box; code=$?; stty -g > after; echo "left with $code"`);
  await shows(/When you exit, it is paused[^]*box:\/workspace[$#] /);
  await type("echo é > note; stty size");
  await shows(/^30 100$/m);

  await tmux("resize-window -x 120 -y 40");
  await type(`until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; echo re''sized`);
  await shows(/^resized$/m);
  await type(`bash -c 'echo sleep""ing; exec sleep 300'`);
  await shows(/^sleeping$/m);
  await tmux("send-keys C-c");
  await shows(/^sleeping\n[^]*box:\/workspace[$#] /m);
  await type(`echo "code $?"; ${untilGo}; echo re''connected`);
  await shows(/^code 130$/m);

  network.cut();
  await me.ok("touch go; tollbox session cp go :");
  await shows(/^reconnected$/m);
  assert.equal((await tmux("capture-pane -p -J -S -")).match(/^code 130$/gm).length, 1);
  await type("exit 7");
  await shows(/Paused with \d+m.* `tollbox shell box` goes back.*\nleft with 7$/m);
  await me.ok("cmp before after");
  expectFields((await me.status())[0], { name: "box", state: "paused" });

  await type(`tollbox shell box --rm; code=$?; stty -g > after; echo "hung up with $code"`);
  await shows(/Resumed box[^]*box:\/workspace[$#] /);
  await type("cat note; sleep 300");
  await shows(/^é$/m);
  await tmux("send-keys -l '~.'");
  await shows(/Stopped box.\nhung up with 129$/m);
  await me.ok("cmp before after");
  assert.deepEqual(await me.status(), []);
  await expectCharges(me.wallet, 5, 1, 1);
});

test("shell buys time only for someone who types, and survives a signal", onlyOnce, async (context) => {
  const me = await user(context);
  const { shows, type } = await terminal(context, me);
  await me.ok("tollbox session start box --ttl 2m --on-expiry stop");
  await type(`stty -g > before; sh -c 'echo $$ > pid; exec tollbox shell box'; code=$?; stty -g > after; echo "left with $code"`);
  await shows(/box ends and loses its files. Typing buys more time/);
  await expectCharges(me.wallet, 5, 1);
  await type("true");
  await shows(/Added 15m to box/);
  await expectCharges(me.wallet, 5, 1, 5);

  await me.ok("kill $(cat pid)");
  await shows(/left with 143$/m);
  await me.ok("cmp before after");
  const [session] = await me.status();
  assert.ok(session.state === "active" && session.secondsLeft > 120, JSON.stringify(session));
  expectFields(await me.sh("tollbox shell"), { exitCode: 125, stderr: /not a terminal.*session run/ });
});

test("sessions have names and a default, and each refusal names its cure", onlyOnce, async (context) => {
  const { wallet, folder, sh, ok, status } = await user(context);
  expectFields(await sh("tollbox session pause"), { exitCode: 2, stderr: /`tollbox session start` starts one/ });
  assert.match(await ok("tollbox session start first -e WHO=one"), /^Started first \(small, image default\)/);
  expectFields(await sh("tollbox session start first"), { exitCode: 1, stderr: /already have a session first/ });
  const second = JSON.parse(await ok("tollbox session start -e WHO=two --json --save start.json"));
  assert.equal(second.name, second.sessionId.slice(0, 8));
  assert.doesNotMatch(JSON.stringify(second) + (await ok("tollbox verify start.json; cat start.json")), /tbs_/);
  const [file] = readdirSync(join(folder, "state/tollbox"));
  assert.equal(statSync(join(folder, "state/tollbox", file)).mode & 0o777, 0o600);

  const who = "-- printenv WHO";
  const asked = `tollbox session run ${who}; tollbox session run first ${who}; TOLLBOX_SESSION=first tollbox session run ${who}`;
  assert.equal(await ok(asked), "two\none\none\n");
  expectFields(await sh(`tollbox session run frist ${who}`), { exitCode: 125, stderr: /no session .frist./ });

  assert.match(await ok("tollbox session pause first"), /^Paused first with \d+m/);
  assert.match(await ok("tollbox session status"), /^first +paused .*\n\w{8} \* +active /m);
  const paused = /409 session_paused: first is paused; `tollbox session resume first`/;
  expectFields(await sh(`tollbox session run first ${who}`), { exitCode: 125, stderr: paused });
  expectFields(await sh("tollbox session cp first:a ."), { exitCode: 1, stderr: paused });
  for (const spelling of ["session", "sessions"]) {
    assert.match((await stack.cli(spelling, "list")).stdout, /STATE\n.* paused\n.* active\n$/);
  }
  const [before] = await status();
  await ok("tollbox session extend first --ttl 30m");
  assert.equal((await status())[0].secondsLeft, before.secondsLeft + 1800);
  assert.match(await ok("tollbox session resume first"), /^Resumed first with \d+m/);

  await stack.cli("sessions", "kill", second.sessionId);
  expectFields(await sh(`tollbox session run ${who}`), { exitCode: 125, stderr: /410 session_killed: .* has ended/ });
  expectFields(await sh("tollbox session status"), { stdout: /^first \* +active /m, stderr: /is now forgotten/ });
  assert.equal(await ok("tollbox session stop"), "Stopped first.\n");
  assert.deepEqual(await status(), []);
  await expectCharges(wallet, 5, 5, 1, 1, 1, 10);
});

test("a key pays nothing, and reaches what it started elsewhere", onlyOnce, async (context) => {
  const { wallet, ok } = await user(context);
  const { sessionId } = (await stack.internal.post("/sessions", {})).json;
  const script = `export TOLLBOX_API_KEY=${stack.about.internalApiKey}
    tollbox session status
    tollbox session run ${sessionId} -- echo hi
    id=$(tollbox session snapshot ${sessionId})
    tollbox snapshot list | grep -c $id
    tollbox snapshot delete $id
    tollbox session stop ${sessionId}`;
  assert.match(await ok(script), new RegExp(`\\n- +active .*${sessionId}\\nhi\\n1\\nDeleted .*\\nStopped`));
  await expectCharges(wallet);
});

test("run shows output as it comes, takes input and signals, and gives the exit code", onlyOnce, async (context) => {
  const { folder, sh, ok, begin } = await user(context);
  await ok("tollbox session start");
  const live = begin("session", "run", "--", `trap 'echo caught >&2; exit 3' INT; echo early; ${untilGo}`);
  await live.shows("stdout", /^early\n$/);
  live.child.kill("SIGINT");
  assert.equal(await live.exitCode, 3);
  assert.match(live.printed.stderr, /^caught\n/m);

  const deaf = begin("session", "run", "--", `trap 'echo ignored' INT; echo $$ > pid; echo $$; ${untilGo}`);
  for (const pattern of [/\d\n/, /ignored/]) {
    await deaf.shows("stdout", pattern);
    deaf.child.kill("SIGINT");
  }
  assert.equal(await deaf.exitCode, 130);
  await ok("tollbox session run -- 'while kill -0 $(cat pid); do sleep 0.05; done'");

  writeFileSync(join(folder, "noise"), randomBytes(3 << 20));
  assert.equal(await ok("cat noise | tollbox session run -- sha256sum"), await ok("sha256sum < noise"));
  assert.equal(await ok("tollbox session run --cwd /tmp -e A=1 -- 'echo $A $PWD; head -c 3 >/dev/null' < noise"), "1 /tmp\n");
  expectFields(await sh("tollbox session run --timeout 1s -- sleep 300"), { exitCode: 124, stderr: /wall_time/ });
  // The whole of it, or a failure: which one depends on how soon it is read.
  const burst = await sh("tollbox session run -- seq 300000 | wc -l");
  expectFields(burst, burst.stdout === "300000\n" ? { exitCode: 0 } : { exitCode: 125, stderr: /not whole/ });
  const json = await sh("tollbox session run --json -- 'echo out; echo err >&2; exit 4'");
  expectFields(JSON.parse(json.stdout), { stdout: "out\n", stderr: "err\n", exitCode: 4, charged: true });
  assert.match(await ok("echo proved | tollbox session run --save job.json -- cat; tollbox verify job.json; cat job.json"), /^proved\n[^]*Verified[^]*"stdout": "proved/);
});

test("cp keeps bytes, modes, times, links and empty folders, both ways", async (context) => {
  const { wallet, folder, sh, ok } = await user(context);
  writeFileSync(join(folder, "noise"), randomBytes(3 << 20));
  await ok(`tollbox session start box
    mkdir -p "my tree"/{empty,deep/er} && cd "my tree"
    cp ../noise deep/er/; echo 'echo ran' > "it's.sh"; touch .hidden
    ln -s deep/er/noise link; ln -s /etc/passwd outward; ln "it's.sh" hard
    chmod 755 "it's.sh"; chmod 600 .hidden; chmod 700 deep; touch -d 2001-02-03 .hidden empty`);
  const listing = `find . -mindepth 1 -printf "%p %y %m %l %Ts\\n" | sort; sha256sum link; stat -c %h hard`;
  const original = await ok(`cd "my tree"; ${listing}`);

  assert.match(await ok(`tollbox session cp "my tree" box:`), /^Copied 3.0 MiB to box:\/workspace\/my tree\n$/);
  const there = await ok(`tollbox session run --cwd "my tree" -- '${listing}; ls -A /tmp'`);
  assert.deepEqual(there.split("\n").sort(), original.split("\n").sort());
  await ok(`tollbox session cp ":my tree" back`);
  assert.equal(await ok(`cd back; ${listing}`), original);
  await ok(`mkdir into; touch into/mine; tollbox session cp ":my tree/." into; test -e into/mine -a -L into/outward`);
  await expectCharges(wallet, 5, 1, 1, 1, 1);

  const files = `chmod 750 noise; touch nothing
    tollbox session cp noise ':~/a b%?/' --json
    tollbox session cp nothing :/tmp/renamed
    tollbox session cp ':~/a b%?/noise' returned; tollbox session cp :/tmp/renamed into
    cmp noise returned; stat -c '%a %s' returned into/renamed`;
  assert.match(await ok(files), /"path":"\/home\/user\/a b%\?\/noise"[^]*\n750 3145728\n644 0\n$/);
  expectFields(await sh("tollbox session cp :absent ."), { exitCode: 1, stderr: /404/ });
  expectFields(await sh(`tollbox session cp ":my tree" noise`), { exitCode: 2, stderr: /is not a folder/ });
  expectFields(await sh("tollbox session cp :/tmp/renamed /dev/null"), { exitCode: 2, stderr: /not an ordinary file/ });
  await expectCharges(wallet, 5, 1, 1, 1, 1);
  assert.equal(await ok("find . -name '.tollbox-*'"), "");
});

test("a slow copy shows progress, and one that is interrupted leaves nothing behind", onlyOnce, async (context) => {
  const network = await shakyNetwork(context);
  const { folder, ok, begin } = await user(context, network.url);
  await ok("tollbox session start; tollbox session run -- 'mkdir big; head -c 8M /dev/zero > big/zeros'");
  network.holdsAfter = 1 << 20;
  const copy = begin("session", "cp", ":big", "here");
  await copy.shows("stderr", /^Receiving here: [\d.]+ [KM]iB of 8.0 MiB \(\d+%\)\.\.\. \d+ s$/m);
  copy.child.kill("SIGINT");
  assert.equal(await copy.exitCode, 1);
  assert.deepEqual(readdirSync(folder), ["state"]);
  assert.equal(await ok("tollbox session run -- ls -A /tmp"), "");
});

test("a snapshot outlives its session, forks, and its archive is verified", onlyOnce, async (context) => {
  const { folder, sh, ok } = await user(context);
  await ok("tollbox session start; echo genuine > note; tollbox session cp note :");
  const id = (await ok("tollbox session snapshot --save snapshot.json --archive first.tar")).trim();
  await ok(`tollbox session stop; tollbox session start fork --snapshot ${id} --save fork.json`);
  assert.match(await ok("tollbox snapshot list"), new RegExp(`^${id} `, "m"));
  await ok(`tollbox snapshot download ${id}; cmp first.tar ${id}.tar`);

  const archive = readFileSync(join(folder, "first.tar"));
  archive.write("tainted", archive.indexOf("genuine"));
  writeFileSync(join(folder, "tampered.tar"), archive);
  for (const saved of ["snapshot.json", "fork.json"]) {
    const verify = `tollbox verify ${saved} --offline --archive`;
    expectFields(JSON.parse(await ok(`${verify} first.tar --json`)), { verified: true, archiveChecked: true });
    expectFields(await sh(`${verify} tampered.tar`), { exitCode: 1, stdout: "", stderr: /NOT VERIFIED: the archive/ });
  }
  const forged = `sed "s/$(sha256sum < first.tar | cut -c-64)/$(sha256sum < tampered.tar | cut -c-64)/" snapshot.json > forged.json`;
  expectFields(await sh(`${forged}; tollbox verify forged.json --archive tampered.tar`), {
    exitCode: 1,
    stderr: /NOT VERIFIED: the reply differs/,
  });

  assert.match(await ok(`tollbox snapshot delete ${id}; tollbox snapshot list`), /You have no snapshot/);
  assert.equal(await ok("tollbox session run -- cat note"), "genuine\n");
});

test("a crash and a restart are both told, and resume accepts a loss", onlyOnce, async (context) => {
  // The gateway's port changes at a restart, and this one does not.
  const { sh, ok, begin } = await user(context, (await shakyNetwork(context)).url);
  await ok("tollbox session start box");
  const running = begin("session", "run", "--", "echo started; sleep 300");
  await running.shows("stdout", /started/);
  await stack.kill("executor");
  assert.equal(await running.exitCode, 125);
  await stack.ready();
  const stderr = /409 session_rolled_back: box crashed \(executor_lost\).* `tollbox session resume box` accepts that/;
  await waitFor("the crash to be known", async () => /paused \(crash\)/.test(await ok("tollbox session status")));
  expectFields(await sh("tollbox session run -- true"), { exitCode: 125, stderr });
  assert.match(await ok("tollbox session resume; tollbox session run -- echo back"), /not its processes.*\nback\n$/);

  await ok("echo kept > note; tollbox session cp note :");
  await stack.restart();
  expectFields(await sh("tollbox session cp :note again; cat again"), {
    stdout: /\nkept\n$/,
    stderr: "The server had paused box. It is back with its files, but its processes and /tmp are gone.\n",
  });
});
