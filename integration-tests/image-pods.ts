// What image.test.ts runs in its own network. The pods run from the files that would be packed.

import assert from "node:assert/strict";
import { chmodSync, cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { Bucket } from "./harness/bucket.ts";
import {
  cent,
  Client,
  expectFields,
  expectReplay,
  expectResult,
  orLost,
  output,
  proveEntry,
  readMetrics,
  retrying,
  run,
  Stack,
  stranger,
  tollbox,
  waitFor,
} from "./harness/index.ts";
import { k8s, parseManifests, renderOverlay, workloadsIn } from "./harness/manifests.ts";
import { runToEnd } from "./harness/oci.ts";
import { OperatorDatabase } from "./harness/operator-database.ts";
import { Pod } from "./harness/pods.ts";
import { forwardPort } from "./harness/ports.ts";
import { Session } from "./harness/sessions.ts";

assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "Run image.test.ts, and not this file.");
process.umask(0o022);
const folder = mkdtempSync(join(tmpdir(), "tollbox-pods-"));
chmodSync(folder, 0o755);
process.once("exit", () => rmSync(folder, { recursive: true }));

const image = { root: join(folder, "root"), environment: ["PATH=/opt/tollbox/bin"] };
await runToEnd(join(k8s, "image/lay-out"), [image.root]);
// It lends its PostgreSQL and its chain. Its own services stay idle.
const host = await Stack.start({ plain: true, config: { local: { first_call: false } } });
after(() => host.close());
const database = new OperatorDatabase(host);
const fromOperator = await database.serve();
await forwardPort(5432, database.port);
const bucket = await Bucket.create(join(folder, "bucket"));
after(() => bucket.stop());
const http = new Client("http://127.0.0.1:8402");
const payTo = stranger();
const request = { command: "python3 -c 'print(6 * 7)'" };

async function isServing({ grpc: { port, service = "" } }) {
  const call = [
    "-d",
    JSON.stringify({ service }),
    `127.0.0.1:${port}`,
    "grpc.health.v1.Health/Check",
  ];
  const proto = ["-import-path", join(k8s, "../protos"), "-proto", "grpc/health/v1/health.proto"];
  return (await run("grpcurl", ["-plaintext", ...proto, ...call])).stdout.includes('"SERVING"');
}

async function start(pod) {
  await pod.start();
  const { startupProbe, livenessProbe, readinessProbe } = pod.container;
  for (const probe of [startupProbe, livenessProbe, readinessProbe]) {
    await waitFor("a probe", () => (pod.ended ? assert.fail(pod.log) : isServing(probe)));
  }
}

/** Does as docs/kubernetes.md says. The manifests get an address to be paid, a bucket and a shorter drain. */
async function deploy(t, overlay) {
  const secrets = join(folder, `${overlay}-secrets`);
  mkdirSync(join(secrets, "payment"), { recursive: true });
  writeFileSync(join(secrets, "payment/rpc.url"), `${host.about.rpcUrl}\n`);
  writeFileSync(
    join(secrets, "payment/gas.key"),
    readFileSync(join(host.dataFolder, "keys/gas.key")),
  );
  const { access_key_file, secret_key_file } = bucket.config;
  cpSync(access_key_file, join(secrets, "gateway/s3-access.key"));
  cpSync(secret_key_file, join(secrets, "gateway/s3-secret.key"));
  const rendered = (await renderOverlay(overlay))
    .replaceAll("0xYourAddress", payTo)
    .replaceAll(/https:\/\/your-saves[\w.-]+/g, bucket.url)
    .replaceAll("drain_sessions: 60s", "drain_sessions: 1s");
  const cluster = [
    ...parseManifests(await output(join(k8s, "secrets"), [secrets, "example.com/log"])),
    ...parseManifests(rendered),
    ...fromOperator,
  ];
  await database.bootstrap(cluster);

  const pods = Object.fromEntries(
    workloadsIn(cluster).map((each) => [
      each.metadata.name,
      new Pod(each, cluster, image, join(folder, overlay)),
    ]),
  );
  const all = Object.values(pods);
  t.after(async () => {
    const codes = await Promise.all(all.map((pod) => pod.stop()));
    assert.deepEqual(codes, [0, 0, 0, 0, 0], all.map((pod) => pod.log).join("\n"));
  });
  // All must have started, or failed to, before any is stopped.
  const starts = all.map(start);
  await Promise.allSettled(starts);
  await Promise.all(starts);
  await waitFor("/readyz", async () => (await orLost(http.get("/readyz")))?.status === 200);
  return { pods, secrets, secret: (name) => readFileSync(join(secrets, name), "utf8").trim() };
}

/** Replaces the executor and then the gateway, as a rollout does, under a session that has a file. */
async function expectSessionToOutlive({ executor, gateway }, holder) {
  const session = await Session.start(host, holder);
  await session.write("note", "kept");
  for (const pod of [executor, gateway]) {
    assert.equal(await pod.stop(), 0, pod.log);
    await start(pod);
  }
  expectResult(await retrying(() => session.exec("cat note")), { stdout: "kept" });
  return session;
}

test("the public overlay serves a paid call under gVisor, over mutual TLS", async (t) => {
  const { pods, secrets, secret } = await deploy(t, "public");
  const wallet = await host.wallet();
  const paying = (await wallet.stockClient(http)).with({
    "Idempotency-Key": "the-first-call-in-the-cluster",
  });
  const reply = await paying.exec(request);
  expectResult(reply, { stdout: "42\n", charged: true });
  assert.equal(await host.chain.balanceOf(payTo), cent);
  const entry = await proveEntry(http, secret("log.pub"), reply.json.proofHash);
  assert.match(JSON.stringify(entry), /"launcher":"gvisor"/);

  const admin = ["--admin", "127.0.0.1:8404", "--admin-key-file", join(secrets, "iam/admin.key")];
  await output(tollbox, ["audit", ...admin, "--log-key", join(secrets, "log.pub")]);

  const pem = (name) => join(secrets, "certificates", name);
  const listAs = (...flags) =>
    run("grpcurl", ["-connect-timeout", "5", ...flags, "127.0.0.1:9003", "list"]);
  const tls = ["-cacert", pem("ca.crt"), "-authority", "executor.tollbox.internal"];
  expectFields(await listAs(...tls, "-cert", pem("gateway.crt"), "-key", pem("gateway.key")), {
    exitCode: 0,
  });
  for (const refused of await Promise.all([listAs(...tls), listAs("-plaintext")]))
    assert.notEqual(refused.exitCode, 0);
  for (const { container } of Object.values(pods)) {
    const { containerPort } = container.ports.find(({ name }) => name === "metrics");
    const text = await readMetrics(`http://127.0.0.1:${containerPort}/metrics`);
    assert.match(text, /^tollbox_tls_certificate_expiry_timestamp_seconds\{use="mtls"\} \d/m);
  }

  // Its volume has the checkpoint that it needs to start again.
  assert.equal(await pods.ledger.stop(), 0);
  await start(pods.ledger);
  expectReplay(await retrying(() => paying.exec(request)), reply);
  assert.equal(await host.chain.balanceOf(payTo), cent);

  const session = await expectSessionToOutlive(pods, http.with({ "X-API-Key": secret("iam/internal.key") }));
  assert.ok((await bucket.objects()).some((name) => name.startsWith(session.id)));
  await session.stop();
});

test("the local overlay serves the holder of a key, and keeps a session on its volume", async (t) => {
  const { pods, secret } = await deploy(t, "local");
  assert.equal((await http.exec(request)).status, 401);
  const holder = http.with({ "X-API-Key": secret("iam/internal.key") });
  expectResult(await holder.exec(request), { stdout: "42\n", charged: false });
  await (await expectSessionToOutlive(pods, holder)).stop();
});
