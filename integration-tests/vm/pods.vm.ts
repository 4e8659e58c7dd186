// The local overlay, under a real kubelet and containerd, from the archive that
// k8s/image/build makes. A plain PostgreSQL stands in for CloudNativePG. The tests share the cluster.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";

import { standInDefinition } from "../harness/api-server.ts";
import { Client, expectFields, expectProblem, expectResult, orLost, output, proveEntry, psql, retrying, Stack, verifyDigests, waitFor } from "../harness/index.ts";
import { k8s, parseManifests, renderOverlay, workloadsIn } from "../harness/manifests.ts";
import { commandsIn } from "../harness/manual.ts";
import { OperatorDatabase } from "../harness/operator-database.ts";
import { ok, Session } from "../harness/sessions.ts";
import { shell } from "../harness/shell.ts";
import { Cluster, patiently } from "./cluster.ts";

const cluster = new Cluster();
const guide = "docs/guides/production.md";
const home = cluster.api.folder;
const secrets = join(home, "tollbox-secrets");
const secret = (name) => readFileSync(join(secrets, name), "utf8").trim();
const overlay = parseManifests(await renderOverlay("local"));
// At their own pace, the probes would take much of an emulated core, and then time out.
for (const { spec } of workloadsIn(overlay)) {
  const [{ startupProbe, readinessProbe, livenessProbe }] = spec.template.spec.containers;
  for (const probe of [startupProbe, readinessProbe]) Object.assign(probe, { periodSeconds: 15, timeoutSeconds: 60 });
  Object.assign(livenessProbe, { periodSeconds: 60, timeoutSeconds: 60 });
}
// As in the public overlay, sessions get disks and ports. There is memory for one that is medium.
const executorIn = (manifests) => workloadsIn(manifests).find(({ metadata }) => metadata.name === "executor").spec.template.spec;
const [executor, inPublic] = [overlay, parseManifests(await renderOverlay("public"))].map(executorIn);
const isDisks = ({ name }) => name === "disks";
executor.volumes.push(inPublic.volumes.find(isDisks));
executor.containers[0].volumeMounts.push(inPublic.containers[0].volumeMounts.find(isDisks));
for (const { data } of overlay.filter(({ kind }) => kind === "ConfigMap")) {
  data["overlay.yaml"] = data["overlay.yaml"]
    .replace(/^executor:$/m, "$&\n  disk_folder: /var/lib/tollbox\n  memory_mib: 2944")
    .replace(/^gateway:$/m, "$&\n  ports: {domain: tollbox-ports.example}");
}
// It lends its PostgreSQL. Its own services stay idle.
const host = await Stack.start({ plain: true, config: { payments: "off", local: { first_call: false } } });
const database = new OperatorDatabase(host);
let http, holder;

before(() => cluster.start());
afterEach(async (t) => t.passed || console.log(await cluster.describe()));
after(() => Promise.all([cluster.stop(), host.close()]));

/** Runs kubectl in a service's namespace. */
function kubectl(service, ...args) {
  return cluster.api.succeed("--namespace", service === "executor" ? "tollbox-sandboxes" : "tollbox", ...args);
}

async function podOf(service) {
  const { items } = JSON.parse(await kubectl(service, "get", "pods", "-ojson", `-lapp.kubernetes.io/component=${service}`));
  assert.equal(items.length, 1);
  return items[0];
}

/** Reads a file of the cgroup that containerd made for a service's container. */
async function readCgroup(service, file) {
  const id = (await podOf(service)).status.containerStatuses[0].containerID.replace("containerd://", "");
  return (await cluster.node.succeed(`cat /sys/fs/cgroup/kubepods.slice/*/*/cri-containerd-${id}.scope/${file}`)).trim();
}

/** A service gives 503 while its peers are short of processor time. */
const slowly = { timeoutMs: 600_000, longestPauseMs: 5000 };

/** kubectl's tunnel drops a connection that a busy guest is slow to take. */
function resending(input, init) {
  const request = new Request(input, init);
  return waitFor("a reply", () => orLost(fetch(request.clone())), slowly);
}

async function expectProvenCall() {
  const request = { command: "python3 -c 'print(6 * 7)'", timeout_ms: 60_000 };
  const reply = await retrying(() => holder.exec(request), slowly);
  expectResult(reply, { stdout: "42\n", charged: false });
  verifyDigests(await proveEntry(holder, secret("log.pub"), reply.json.proofHash), "exec", request, reply.json);
}

test("the secrets and the overlay make five pods ready, each confined as its manifest says", async () => {
  await cluster.apply([standInDefinition(overlay.find(({ kind }) => kind === "Cluster"))]);
  await cluster.api.succeed("wait", "--for=condition=Established", "--all", "crd");
  const made = parseManifests(await output(join(k8s, "secrets"), [secrets, "tollbox.local/log"]));
  await cluster.apply([...made, ...(await database.serve())]);
  // Hashing a password for each connection is slow when emulated.
  await psql(host.about.databaseUrl, "ALTER SYSTEM SET scram_iterations = 1", "SELECT pg_reload_conf()");
  await database.bootstrap([...made, ...overlay]);
  await cluster.routeService("tollbox", "database-rw", 5432, database.port);

  await cluster.apply(overlay);
  for (const { kind, metadata } of workloadsIn(overlay)) {
    await kubectl(metadata.name, "wait", "--for=jsonpath={.status.readyReplicas}=1", `${kind}/${metadata.name}`, patiently);
  }
  for (const service of ["gateway", "payment", "iam", "ledger"]) {
    const status = await cluster.node.succeed(`cat /proc/$(pidof tollbox-${service})/status`);
    assert.match(status, /^Uid:\t65532\t[^]*^CapBnd:\t0+\nCapAmb:\t0+\nNoNewPrivs:\t1\nSeccomp:\t2$/m);
  }
  assert.equal(await readCgroup("executor", "memory.max"), String(3 * 2 ** 30));
});

test("the holder of a key gets a result with its receipt, and the operator sees the job", async () => {
  const forwarded = await cluster.portForward(commandsIn(guide, "port-forward"));
  http = new Client(forwarded("http://127.0.0.1:8402"), resending);
  holder = http.with({ "X-API-Key": secret("iam/internal.key") });
  assert.equal((await retrying(() => http.exec({ command: "true" }), slowly)).status, 401);
  await expectProvenCall();

  const commands = forwarded(commandsIn(guide, "tollbox jobs"));
  const attempt = async () => {
    const { exitCode, stdout, stderr } = await shell(home, commands, { variables: { HOME: home }, timeoutMs: slowly.timeoutMs });
    if (exitCode !== 0) console.log(stderr);
    return exitCode === 0 && stdout;
  };
  assert.match(await waitFor("the guide's commands to succeed", attempt, slowly), /^Linux sandbox [^]*exec/);
});

test("a medium session has a disk inside the container, where its files would not fit in memory", async () => {
  const session = await Session.start(host, holder, { size: "medium" });
  assert.match(await session.run("echo kept >file; cat file; df --output=fstype,size -BG ."), /^kept\n.*\next4 +5G\n$/);
  assert.match(await cluster.node.succeed("losetup --noheadings --output BACK-FILE"), /^\S*\/#\d+ \(deleted\)\n$/);
  await session.stop();
  await cluster.node.until("! losetup --all | grep .");
});

test("the Ingresses lead to the gateway and to a session's port, through Traefik and kube-proxy", async () => {
  const [key, certificate] = ["site.key", "site.crt"].map((name) => join(home, name));
  for (const [file, name, site] of [
    ["ingress.yaml", "public-tls", "tollbox.example"],
    ["ports.yaml", "ports-tls", "*.tollbox-ports.example"],
  ]) {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=${site} -addext subjectAltName=DNS:${site}`;
    // The guest's clock may be behind ours.
    await output("openssl", [...request.split(" "), "-not_before", "20200101000000Z", "-keyout", key, "-out", certificate]);
    await cluster.node.succeed("cat >>sites.crt", { input: readFileSync(certificate) });
    await kubectl("gateway", "create", "secret", "tls", name, "--cert", certificate, "--key", key);
    await kubectl("gateway", "apply", "--server-side", "-f", join(k8s, "overlays/public", file));
  }
  const visit = (site, path, flags = "") =>
    cluster.node.until(`curl -fsS --max-time 120 --cacert sites.crt --connect-to ::127.0.0.1: ${flags} https://${site}${path}`);

  const session = await Session.start(host, holder);
  await session.write("page", "from inside");
  await session.spawn("python3 -m http.server 8000");
  const { hostname } = new URL(ok(await session.post("/ports", { port: 8000 })).url);
  await cluster.withIngress(async () => {
    const call = `-H 'X-API-Key: ${secret("iam/internal.key")}' -d '{"command": "echo hi"}'`;
    expectFields(JSON.parse(await visit("tollbox.example", "/exec", call)), { stdout: "hi\n" });
    assert.equal(await visit(hostname, "/page"), "from inside\n");
  });
  await session.stop();
});

test("a container that runs out of memory loses one job, and no session", async () => {
  const session = await Session.start(host, holder);
  const pid = (await session.run("sleep 3600 >/dev/null 2>&1 & echo $!")).trim();

  // As on a crowded node, there is now less memory than the executor counts on. The update also
  // makes containerd set memory.oom.group again.
  const { metadata } = await podOf("executor");
  const memory = { memory: "320Mi" };
  const patch = { spec: { containers: [{ name: "service", resources: { requests: memory, limits: memory } }] } };
  await kubectl("executor", "patch", "pod", metadata.name, "--subresource=resize", "--patch", JSON.stringify(patch));
  const resized = "--for=jsonpath={.status.containerStatuses[0].resources.limits.memory}=320Mi";
  await kubectl("executor", "wait", `pod/${metadata.name}`, resized, patiently);
  assert.equal(await readCgroup("gateway", "memory.oom.group"), "1");

  // That is within the job's own limit.
  const reply = await holder.exec({ command: `python3 -c 'b"x" * (400 << 20)'`, timeout_ms: 60_000 });
  expectProblem(reply, 503, "unavailable");
  assert.match(await readCgroup("executor", "memory.events"), /^oom_kill [1-9]\d*\noom_group_kill 0$/m);
  expectFields((await podOf("executor")).status.containerStatuses[0], { restartCount: 0 });
  await session.run(`kill -0 ${pid}`);
  await session.stop();
});

test("a ledger that is stopped for a restore keeps its checkpoint, and refuses an older log", async () => {
  const url = host.about.databaseUrl.replace("/postgres?", "/tollbox?");
  const [older, newer] = ["older.dump", "newer.dump"].map((name) => join(host.folder, name));
  const backUp = (file) => output("pg_dump", ["--format=custom", "--schema=ledger", "--file", file, url]);
  const restore = (file) => output("pg_restore", ["--clean", "--single-transaction", "--dbname", url, file]);
  const volume = () => kubectl("ledger", "get", "pvc/checkpoint-ledger-0", "-ojsonpath={.metadata.uid} {.metadata.deletionTimestamp}");
  await backUp(older);
  await expectProvenCall();

  const claim = await volume();
  await kubectl("ledger", "scale", "sts/ledger", "--replicas=0");
  await kubectl("ledger", "wait", "--for=delete", "pod/ledger-0", patiently);
  await backUp(newer);
  await restore(older);
  assert.equal(await volume(), claim);
  await kubectl("ledger", "scale", "sts/ledger", "--replicas=1");
  for (const state of ["create", "jsonpath={.status.containerStatuses[0].lastState.terminated.exitCode}=78"]) {
    await kubectl("ledger", "wait", `--for=${state}`, "pod/ledger-0", patiently);
  }
  assert.match((await podOf("ledger")).status.containerStatuses[0].lastState.terminated.message, /refusing to fork the log/);

  await restore(newer);
  await kubectl("ledger", "rollout", "status", "sts/ledger", patiently);
  await expectProvenCall();
});

test("each budget lets a pod be evicted, but not while another replica is missing", async () => {
  // The second replicas then find no node.
  await cluster.api.succeed("cordon", "127.0.0.1");
  for (const { kind, metadata: { name: service } } of workloadsIn(overlay)) {
    const { name, namespace } = (await podOf(service)).metadata;
    const evict = (deleteOptions) => {
      const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace }, deleteOptions };
      const file = cluster.api.file("eviction.json", JSON.stringify(eviction));
      return cluster.api.kubectl("create", `--raw=/api/v1/namespaces/${namespace}/pods/${name}/eviction`, "-f", file);
    };
    const awaitBudget = (field, value) => kubectl(service, "wait", `--for=jsonpath={.status.${field}}=${value}`, `pdb/${service}`, patiently);
    await awaitBudget("disruptionsAllowed", 1);
    expectFields(await evict({ dryRun: ["All"] }), { exitCode: 0 });

    await kubectl(service, "scale", `${kind}/${service}`, "--replicas=2");
    await awaitBudget("expectedPods", 2);
    expectFields(await evict({}), { exitCode: 1, stderr: /would violate the pod's disruption budget/ });
  }
});
