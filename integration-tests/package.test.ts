// The archive and a fresh clone, each with nothing of this checkout or its cache in reach.

import assert from "node:assert/strict";
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, readdirSync } from "node:fs";
import { readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { cannotChangeUser, expectFields, ordinaryUid, run } from "./harness/index.ts";
import { whileServing } from "./harness/launch.ts";
import { checkout, shell } from "./harness/shell.ts";

const long = Boolean(process.env.TOLLBOX_TEST_LONG);
const cache = realpathSync(process.env.TOLLBOX_CACHE ?? join(homedir(), ".cache/tollbox"));
const folder = mkdtempSync(join(tmpdir(), "tollbox-package-"));
chmodSync(folder, 0o755);
after(() => rmSync(folder, { recursive: true, force: true }));

async function succeed(script, options = {}) {
  const { exitCode, stdout, stderr } = await shell(folder, script, { timeoutMs: 280_000, ...options });
  assert.equal(exitCode, 0, stdout + stderr);
  return stdout;
}

// Compressing takes longer than all the rest.
const archive = long ? "tollbox.tar.gz" : "tollbox.tar";
await succeed(`"$CHECKOUT/scripts/package" --image "tiny=$("$CHECKOUT/scripts/test-image" musl)/image.tar" ${archive}
  mkdir -m 700 "a user's folder" && tar -xf ${archive} -C "a user's folder" && rm ${archive}`,
  { variables: { CHECKOUT: checkout } });
const parent = join(folder, "a user's folder");
const tree = join(parent, readdirSync(parent)[0]);
const tollbox = join(tree, "bin/tollbox");

const hide = `for place in "$1" "$2"; do mount -t tmpfs tmpfs "$place"; done; cd /; shift 2; exec "$@"`;
const alone = [
  ...["unshare", "--mount", "--propagation", "private", "sh", "-ec", hide, "sh"],
  ...[realpathSync(checkout), cache, "env", "-i", "PATH=/usr/bin:/bin"],
];
const cannotHide = (await cannotChangeUser()) && "only root can hide the checkout and the cache";

async function payAndVerify(wrapper, program, data, output) {
  assert.match(output, /Paid \$0\.01 .* got 42\n\s+Verified its receipt/);
  const cli = (...args) => {
    const [first, ...rest] = [...wrapper, program, args[0], "--data", data, ...args.slice(1)];
    return run(first, rest);
  };
  const saved = join(data, "job.json");
  for (const flags of [[], ["--gvisor"]]) {
    const ran = await cli("run", "--save", saved, ...flags, "--", "node", "-p", "6 * 7");
    expectFields(ran, { exitCode: 0, stdout: "42\n", stderr: /Paid \$/ });
    expectFields(await cli("verify", saved), { exitCode: 0, stdout: /Verified/ });
  }
}

test("the archive runs `tollbox up` and paid calls", async () => {
  const [data, wrapper] = [join(folder, "data"), cannotHide ? [] : alone];
  await whileServing([...wrapper, tollbox, "up", "--port", "0", "--data", data], data, async (about, output) => {
    await payAndVerify(wrapper, tollbox, data, output());
    const inTiny = [...wrapper, tollbox, "run", "--data", data, "--image", "tiny", "--", "ls", "/lib"];
    expectFields(await run(inTiny[0], inTiny.slice(1)), { exitCode: 0, stdout: "ld-musl-x86_64.so.1\n" });
    for (const [name, pid] of Object.entries(about.pids)) {
      const maps = readFileSync(`/proc/${pid}/maps`, "utf8");
      assert.ok(maps.includes(tree) && !maps.includes(cache), `${name} has loaded:\n${maps}`);
    }
  });
});

test("so it does for an ordinary user, who cannot write to it", { skip: cannotHide }, async () => {
  const home = join(folder, "home");
  chmodSync(parent, 0o755);
  await succeed(`install -d -o ${ordinaryUid} -g ${ordinaryUid} home`);
  const wrapper = [...alone, "setpriv", `--reuid=${ordinaryUid}`, `--regid=${ordinaryUid}`, "--clear-groups"];
  const data = join(home, "data");
  await whileServing([...wrapper, tollbox, "up", "--port", "0", "--data", data], data, (_, output) =>
    payAndVerify(wrapper, tollbox, data, output()),
  );
});

test("no link leads out of it, and no program names the machine that built it", async () => {
  const variables = { TREE: tree, CACHE: cache };
  const script = `cd "$TREE"
    find . -path './share/images/*/root' -prune -o -type l \\( -lname '/*' -o -xtype l \\) -print
    grep -rlF "$CACHE" bin lib libexec || true`;
  assert.equal(await succeed(script, { variables }), "");
});

test("a tree that lacks a part is not shipped", async () => {
  const script = `source "$CHECKOUT/scripts/lib/environment.sh"; source "$CHECKOUT/scripts/lib/bundle.sh"
    mkdir -p partial/libexec; ln -s "$TREE"/{bin,share} partial; ln -s "$TREE"/libexec/{bwrap,tollbox-*} partial/libexec
    require_parts partial`;
  const refused = await shell(folder, script, { variables: { CHECKOUT: checkout, TREE: tree } });
  expectFields(refused, { exitCode: 1, stderr: /has no libexec\/runsc/ });
});

test("its HTTPS trusts the authorities that it came with, and no others", async (context) => {
  await succeed(`openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -days 1 \\
    -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem`);
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(folder, name)));
  const server = createServer({ key, cert }, (_, response) => response.end("hello"));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  context.after(() => server.close());
  const url = `https://127.0.0.1:${server.address().port}`;
  const call = () => run("env", ["-i", tollbox, "call", "/", "--url", url]);

  const bundle = join(tree, "share/cacert.pem");
  assert.ok(readFileSync(bundle, "utf8").split("BEGIN CERTIFICATE").length > 100);
  expectFields(await call(), { exitCode: 1, stderr: /certificate/ });
  copyFileSync(join(folder, "cert.pem"), bundle);
  expectFields(await call(), { exitCode: 0, stdout: "hello\n" });
});

test("`cmake --install` leaves alone a folder that has other software", async () => {
  mkdirSync(join(folder, "shared/lib"), { recursive: true });
  writeFileSync(join(folder, "shared/lib/libssl.so.3"), "theirs");
  const script = `cmake --install "$CHECKOUT/build/release" --prefix shared`;
  const refused = await shell(folder, script, { variables: { CHECKOUT: checkout } });
  expectFields(refused, { exitCode: 1, stderr: /libssl.so.3 is not from Tollbox/ });
  assert.deepEqual(readdirSync(join(folder, "shared"), { recursive: true }), ["lib", "lib/libssl.so.3"]);
});

const onlyLong = !long && "scripts/test --long runs it";

test("`cmake --install` replaces an earlier Tollbox, and keeps what is beside it", { skip: onlyLong }, async () => {
  const script = `touch "$TREE/tollbox.yaml"
    cmake --install "$CHECKOUT/build/release" --prefix "$TREE" >&2
    test -e "$TREE/tollbox.yaml" && "$TREE/bin/tollbox" --version`;
  assert.match(await succeed(script, { variables: { CHECKOUT: checkout, TREE: tree } }), /^tollbox \d/);
});

test("a clone from a git URL runs `scripts/run` and paid calls", { skip: onlyLong }, async () => {
  await succeed(`git clone --quiet --depth 1 "file://$CHECKOUT" clone`, { variables: { CHECKOUT: checkout } });
  const [clone, data] = [join(folder, "clone"), join(folder, "clone/data")];
  const command = [join(clone, "scripts/run"), "--port", "0", "--data", data];
  const program = join(clone, "build/release/bin/tollbox");
  await whileServing(command, data, (_, output) => payAndVerify([], program, data, output()), {
    buildMs: 200_000,
  });
});
