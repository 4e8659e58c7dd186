// Real package managers, through the executor's proxy, against servers on loopback.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";

import { expectCharges, expectResult, useStack } from "./harness/index.ts";
import { createKey } from "./harness/policies.ts";

const served = new Map();

async function serve(address) {
  const site = { requests: 0 };
  const server = createServer((request, response) => {
    site.requests += 1;
    const body = served.get(request.url.split("?")[0]);
    response.writeHead(body ? 200 : 404, { "Content-Type": "text/html" }).end(body);
  });
  await once(server.listen(0, address), "listening");
  after(() => server.close().closeAllConnections());
  const host = `${address}:${server.address().port}`;
  return Object.assign(site, { host, url: `http://${host}` });
}

// In a sandbox, 127.0.0.1 is its own, and a listed port is forwarded. Others go by the proxy.
const [local, remote] = [await serve("127.0.0.1"), await serve("127.0.0.2")];
const [unlistedLocal, unlisted] = [await serve("127.0.0.1"), await serve("127.0.0.2")];
const network = [local.host, remote.host];
const stack = await useStack({ plain: true, config: { local: { first_call: false } } });

const wheel = "tiny-1.0-py3-none-any.whl";
const makePackages = String.raw`set -e; mkdir tiny-1.0.dist-info package
  echo 'def main(): print("from pip")' > tiny.py
  (cd tiny-1.0.dist-info; touch RECORD
   printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' > METADATA
   printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL
   printf '[console_scripts]\ntiny = tiny:main\n' > entry_points.txt)
  python3 -m zipfile -c ${wheel} tiny.py tiny-1.0.dist-info
  echo '{"name": "tiny", "version": "1.0.0"}' > package/package.json
  echo 'console.log("from npm")' > package/index.js; tar czf tiny.tgz package
  git init -qb main; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m 'from git'
  git update-server-info
  for file in ${wheel} tiny.tgz .git/HEAD .git/info/refs .git/objects/??/*; do
    echo "/$file $(base64 -w0 $file)"
  done`;
const made = await stack.internal.exec({ command: makePackages });
for (const line of made.json.stdout.trim().split("\n")) {
  served.set(line.split(" ")[0], Buffer.from(line.split(" ")[1], "base64"));
}
served.set("/simple/tiny/", `<a href="/${wheel}">${wheel}</a>`);
served.set("/big", Buffer.alloc(8 << 20));

const pip = ({ url, host }) =>
  `pip install -q --index-url ${url}/simple --trusted-host ${host} tiny`;
const clients = (site) => [
  pip(site),
  `npm install ${site.url}/tiny.tgz`,
  `git clone -q ${site.url}/.git copy`,
  `curl -fsSp ${site.url}/simple/tiny/`,
];

async function exec(command, fields, hadNetwork) {
  const reply = await stack.internal.exec({ command, timeout_ms: 60_000 });
  expectResult(reply, { limitExceeded: null, ...fields });
  const receipt = await stack.verify({ command, timeout_ms: 60_000 }, reply);
  assert.equal(receipt.network, hadNetwork);
}

test("with no network, each client fails and is told why", async () => {
  for (const command of clients(remote)) {
    await exec(command, { success: false, stderr: /tollbox: This sandbox has no network/ }, false);
  }
  assert.equal(remote.requests, 0);
});

for (const launcher of ["namespaces", "gvisor"]) {
  test(`${launcher}: what pip installs from a listed host can be imported and run`, async () => {
    await stack.restart({ executor: { launcher, network } });
    const use = `cd /tmp && python3 -c 'import tiny' && tiny`;
    for (const site of [local, remote]) {
      await exec(`${pip(site)} && ${use}`, { stdout: "from pip\n", stderr: "" }, true);
    }
  });

  test(`${launcher}: npm, git, curl and fetch reach a listed host`, async () => {
    const command = `set -e; npm install --silent ${remote.url}/tiny.tgz; node -e 'require("tiny")'
      git clone -q ${remote.url}/.git copy; git -C copy log --format=%s
      curl -sSp ${remote.url}/big | wc -c
      node -e 'fetch("${remote.url}/absent").then((reply) => console.log(reply.status))'`;
    await exec(command, { stdout: "from npm\nfrom git\n8388608\n404\n", stderr: "" }, true);
  });

  test(`${launcher}: a host that is not listed is refused, and hears nothing`, async () => {
    const stderr = new RegExp(`tollbox: ${unlisted.host} is not on the operator's list`);
    await exec(pip(unlisted), { success: false, stderr }, true);
    await exec(`curl -fsSp ${unlisted.url}`, { success: false, stderr }, true);
    await exec(pip(unlistedLocal), { success: false, stderr: /Connection refused/ }, true);
    await exec(`curl -sS --noproxy '*' ${remote.url}`, { exitCode: 7 }, true);
    assert.equal(unlisted.requests + unlistedLocal.requests, 0);
  });
}

test("more connections than the proxy carries at once wait their turn", async () => {
  const command = `curl -sZ --parallel-immediate --parallel-max 150 \
    '${remote.url}/simple/tiny/?[1-300]' | grep -o href | wc -l`;
  await exec(command, { stdout: "300\n" }, true);
});

test("a payer has network, and sandbox.run never does", async () => {
  const command = ["curl", "-fsS", `${remote.url}/simple/tiny/`];
  const wallet = await stack.wallet(1);
  const paid = await stack.http.with(await wallet.sign()).exec({ command: command.join(" ") });
  expectResult(paid, { success: true, charged: true });
  await expectCharges(wallet, 1);

  const { json } = await stack.internal.post("/v1/sandbox/execute", { command });
  assert.match(atob(json.result.output.stderrBase64), /has no network/);
});

async function reachesWithNetwork(setting) {
  const { client } = await createKey(stack, setting, "--network", setting);
  const before = remote.requests;
  expectResult(await client.exec({ command: `curl -sS ${remote.url}` }));
  return remote.requests > before;
}

test("a key can turn the network off", async () => {
  assert.equal(await reachesWithNetwork("off"), false);
  assert.equal(await reachesWithNetwork("on"), true);
});

test("where network needs a grant, a caller without one has none", async () => {
  await stack.restart({ executor: { launcher: "namespaces", network, network_needs_grant: true } });
  await exec(`curl -fsS ${remote.url}`, { stderr: /has no network/ }, false);
  assert.equal(await reachesWithNetwork("on"), true);
});
