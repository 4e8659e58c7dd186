// k8s/, against a real kube-apiserver. image.test.ts runs the containers, and vm/pods.vm.ts the pods.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { ApiServer, standInDefinition } from "./harness/api-server.ts";
import { expectFields, output } from "./harness/index.ts";
import { k8s, parseManifests, renderOverlay, workloadsIn } from "./harness/manifests.ts";
import { commandsIn } from "./harness/manual.ts";
import { allowedConnections } from "./harness/network-policies.ts";
import { checkout, shell } from "./harness/shell.ts";

const server = new ApiServer();
const overlays = {};
before(async () => {
  await server.start();
  for (const name of ["local", "public"]) {
    overlays[name] = parseManifests(await renderOverlay(name));
  }
});
after(() => server.stop());

const asFile = (items) => server.listFile(items);
const kubectl = (...args) => server.succeed(...args);
const strictly = ["--server-side", "--validate=strict", "--warnings-as-errors"];

test("the guide's commands and both overlays apply, with no unknown field and no warning", async (t) => {
  const real = join(process.env.TOLLBOX_TEST_DATA ?? "/nonexistent", "operator-crds");
  const custom = overlays.public.filter(({ apiVersion }) =>
    /(cnpg\.io|coreos\.com)\//.test(apiVersion),
  );
  if (!existsSync(real))
    t.diagnostic("The operators' own schemas are absent, so theirs go unchecked.");
  await kubectl(
    "apply",
    "--server-side",
    "-f",
    existsSync(real) ? real : asFile(custom.map(standInDefinition)),
  );
  await kubectl("wait", "--for=condition=Established", "--all", "crd");

  const folder = join(server.folder, "secrets");
  const commands = commandsIn("docs/guides/production.md", "kubectl apply");
  const [program, ...flags] = server.kubectlCommand;
  const script = `kubectl() { "$program" $flags "$@"; }\n${commands.replace("~/tollbox-secrets", '"$folder"')}`;
  expectFields(await shell(checkout, script, { variables: { program, flags: flags.join(" "), folder } }), {
    exitCode: 0,
    stdout: /^statefulset\.apps\/ledger serverside-applied$/m,
  });

  const secrets = await output(join(k8s, "secrets"), [folder, "tollbox.local/log"]);
  await kubectl("apply", ...strictly, "-f", server.file("secrets.yaml", secrets));
  for (const name of Object.keys(overlays)) {
    await kubectl("apply", ...strictly, "-k", join(k8s, "overlays", name));
  }
  await kubectl("apply", ...strictly, "-f", join(k8s, "overlays/public/ports.yaml"));
  assert.equal(
    await kubectl("get", "-n", "tollbox", "sts/ledger", "-o=jsonpath={.spec.replicas}"),
    "2",
  );

  const [first] = workloadsIn(overlays.public);
  const mistyped = asFile([{ ...first, spec: { ...first.spec, replica: 2 } }]);
  expectFields(await server.kubectl("apply", ...strictly, "-f", mistyped), {
    exitCode: 1,
    stderr: /replica/,
  });
});

test("making the secrets again keeps every key and password, and the CA", async () => {
  const make = async () => {
    const text = await output(join(k8s, "secrets"), [
      join(server.folder, "my secrets"),
      "example.com/log",
    ]);
    return parseManifests(text)
      .flatMap(({ data }) => Object.entries(data ?? {}))
      .filter(([key]) => !key.startsWith("tls."));
  };
  const first = await make();
  assert.deepEqual(await make(), first);
  const secret = first.filter(([key]) => key !== "ca.crt").map(([, value]) => value);
  assert.equal(new Set(secret).size, 10);
});

test("Pod Security admits every pod but the executor's as `restricted`", async () => {
  for (const { metadata, spec } of Object.values(overlays).flatMap(workloadsIn)) {
    const claims = (spec.volumeClaimTemplates ?? []).map(({ metadata: { name } }) => ({
      name,
      persistentVolumeClaim: { claimName: name },
    }));
    const podSpec = { ...spec.template.spec, volumes: [...spec.template.spec.volumes, ...claims] };
    const admit = (namespace) => {
      const pod = {
        apiVersion: "v1",
        kind: "Pod",
        metadata: { ...metadata, namespace },
        spec: podSpec,
      };
      return server.kubectl("create", "--dry-run=server", "-f", asFile([pod]));
    };
    expectFields(await admit(metadata.namespace), { exitCode: 0, stderr: "" });
    if (metadata.name !== "executor") assert.equal(metadata.namespace, "tollbox");
    else
      expectFields(await admit("tollbox"), {
        exitCode: 1,
        stderr: /violates PodSecurity "restricted/,
      });
  }
});

test("each service has resources, a budget, a Service, and in public a second replica", () => {
  const workloads = workloadsIn(overlays.public);
  assert.equal(workloads.length, 5);
  for (const { metadata, spec } of workloads) {
    const own = (kind) =>
      overlays.public.find(
        (each) =>
          each.kind === kind &&
          each.metadata.name === metadata.name &&
          each.metadata.namespace === metadata.namespace,
      ).spec;
    const { containers, initContainers = [] } = spec.template.spec;
    for (const { resources } of [...containers, ...initContainers]) {
      assert.ok(resources.requests.cpu && resources.requests.memory && resources.limits.memory);
    }
    expectFields(spec.template.metadata.labels, own("PodDisruptionBudget").selector.matchLabels);
    expectFields(spec.template.metadata.labels, own("Service").selector);
    for (const { name, port } of own("Service").ports) {
      assert.equal(containers[0].ports.find((each) => each.name === name).containerPort, port);
    }
    assert.equal(spec.replicas ?? own("HorizontalPodAutoscaler").minReplicas, 2);
  }
});

test("a pod has time to drain, and an executor memory for all its jobs and sessions", () => {
  const handOverSeconds = 120;
  for (const manifests of Object.values(overlays)) {
    const { data } = manifests.find(({ kind, data }) => kind === "ConfigMap" && data["overlay.yaml"]);
    const setting = (service, key) => {
      const pattern = new RegExp(`^${service}:\\n(?: .*\\n)*?  ${key}: (\\d+)s?$`, "m");
      return Number((pattern.exec(data["overlay.yaml"]) ?? pattern.exec(data["base.yaml"]))?.[1]);
    };
    for (const { metadata: { name }, spec } of workloadsIn(manifests)) {
      const pod = spec.template.spec;
      const forSessions = name === "executor" ? (setting(name, "drain_sessions") || 0) + handOverSeconds : 0;
      const waits = [setting(name, "drain_delay"), forSessions, setting(name, "drain_timeout") || 600];
      assert.ok(waits[0] > 0 && pod.terminationGracePeriodSeconds > waits[0] + waits[1] + waits[2], name);
      if (name !== "executor") continue;
      const gibibytes = Number(/^(\d+)Gi$/.exec(pod.containers[0].resources.limits.memory)[1]);
      assert.ok(gibibytes > (setting(name, "slots") + setting(name, "sessions")) / 2);
    }
  }
});

test("the gateway alone has the store: a volume that outlives its pod, or the bucket's keys", () => {
  const mounting = (manifests, isStore) =>
    workloadsIn(manifests).flatMap(({ metadata, spec }) => (spec.template.spec.volumes.some(isStore) ? metadata.name : []));
  const claim = overlays.local.find(({ kind }) => kind === "PersistentVolumeClaim").metadata.name;
  assert.deepEqual(mounting(overlays.local, (volume) => volume.persistentVolumeClaim?.claimName === claim), ["gateway"]);
  assert.deepEqual(mounting(overlays.public, (volume) => volume.secret?.secretName === "gateway-keys"), ["gateway"]);
});

test("the network policies, read as a network plugin would, allow only these", () => {
  const inBoth = [
    "client > gateway:8402",
    "client > gateway:8403",
    "gateway > payment:9001",
    "gateway > iam:9002",
    "gateway > executor:9003",
    "gateway > ledger:9004",
    "payment > ledger:9004",
    "payment > database:5432",
    "iam > database:5432",
    "ledger > database:5432",
    "operator > database:5432",
    "operator > database:8000",
    "executor > internet:443",
    "database > internet:443",
    "database > private:443",
  ];
  const scraping = [
    "gateway:9200",
    "payment:9201",
    "iam:9202",
    "executor:9203",
    "ledger:9204",
    "database:9187",
  ];
  const inPublic = [
    ...inBoth,
    "payment > internet:443",
    "gateway > internet:443",
    ...scraping.map((to) => `prometheus > ${to}`),
  ];
  assert.deepEqual(allowedConnections(overlays.local).sort(), inBoth.sort());
  assert.deepEqual(allowedConnections(overlays.public).sort(), inPublic.sort());
});
