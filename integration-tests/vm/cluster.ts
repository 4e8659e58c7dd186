// A Kubernetes cluster of one node. The kubelet, containerd, CoreDNS and the pods run in the guest.
// The control plane runs here on loopback, since emulation would make it slow and prove nothing more.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { hash } from "node:crypto";
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { ApiServer } from "../harness/api-server.ts";
import { GvisorMirror } from "../harness/gvisor-mirror.ts";
import { k8s } from "../harness/manifests.ts";
import { runToEnd, unpackImage } from "../harness/oci.ts";
import { forwardPort, freePort } from "../harness/ports.ts";
import { programFolder } from "../harness/programs.ts";
import { OciImage, tar } from "../harness/registry.ts";
import { shell } from "../harness/shell.ts";
import { testTool } from "../harness/test-tool.ts";
import { type Guest, startGuest } from "./guest.ts";

/** Only a failing test waits this long. */
export const patiently = "--timeout=15m";

const nodeAddress = "10.0.2.15";
const nodeFolder = "/opt/node";

export class Cluster {
  readonly api = new ApiServer();
  node!: Guest;
  readonly #forwarders: ChildProcess[] = [];

  /** Returns once the node is ready. It has Tollbox's image, and a volume for each claim. */
  async start(): Promise<void> {
    const files = join(this.api.folder, "node");
    await this.#gatherNodeFiles(files);
    this.node = await startGuest({ name: "pods", memoryMib: 4096, cpus: 1, folders: { [nodeFolder]: files } });

    await this.api.start();
    await this.node.put(this.api.kubeconfig, `${nodeFolder}/kubeconfig`);
    await this.node.put(this.api.certificate, `${nodeFolder}/apiserver.crt`);
    const kubeletPort = await freePort();
    await forwardPort(kubeletPort, await this.node.forward(kubeletPort));
    await this.node.expose(this.api.port);
    await this.node.succeed(`${nodeFolder}/set-up-node ${kubeletPort}`);
    await this.api.startControllers();
    await this.apply([localVolume("checkpoint", "1Gi"), localVolume("store", "20Gi"), localVolume("disks", "32Gi")]);
    for (const state of ["create", "condition=Ready"]) await this.api.succeed("wait", `--for=${state}`, "node/127.0.0.1", patiently);
  }

  async apply(objects: object[]): Promise<void> {
    await this.api.succeed("apply", "--server-side", "-f", this.api.listFile(objects));
  }

  /** Makes a headless Service's port lead to a port of our loopback. */
  async routeService(namespace: string, name: string, port: number, ours: number): Promise<void> {
    await this.node.expose(ours, port);
    await this.apply([
      {
        apiVersion: "discovery.k8s.io/v1",
        kind: "EndpointSlice",
        metadata: { namespace, name, labels: { "kubernetes.io/service-name": name } },
        addressType: "IPv4",
        endpoints: [{ addresses: [nodeAddress], conditions: { ready: true } }],
        ports: [{ port }],
      },
    ]);
  }

  /** Runs a `kubectl port-forward` from free ports. Gives a function that puts those into "127.0.0.1:PORT". */
  async portForward(command: string): Promise<(text: string) => string> {
    const [kubectl, ...flags] = this.api.kubectlCommand;
    const words = command.trim().split(" ").slice(1);
    const ours = new Map<string, number>();
    for (const port of words.filter(Number)) ours.set(port, await freePort());
    const args = words.map((word) => (ours.has(word) ? `${ours.get(word)}:${word}` : word));
    const forwarder = spawn(kubectl, [...flags, ...args, "--address=127.0.0.1"], { stdio: ["ignore", "pipe", "inherit"] });
    this.#forwarders.push(forwarder);
    let listening = 0;
    await new Promise<void>((resolve, reject) => {
      createInterface(forwarder.stdout).on("line", () => ++listening === ours.size && resolve());
      forwarder.once("exit", () => reject(new Error(`${command} has ended.`)));
    });
    return (text) => text.replaceAll(/(?<=127\.0\.0\.1:)\d+/g, (port) => String(ours.get(port) ?? port));
  }

  /** Runs kube-proxy, and Traefik on the node's 127.0.0.1:443, while `use` does. Traefik calls Services by their own addresses. */
  async withIngress(use: () => Promise<void>): Promise<void> {
    await this.node.succeed(`modprobe nf_conntrack
      ip route replace 10.96.0.0/16 dev cni0
      systemd-run --collect --unit kube-proxy ${nodeFolder}/kube-proxy --kubeconfig ${nodeFolder}/kubeconfig --hostname-override 127.0.0.1
      systemd-run --collect --unit traefik --setenv KUBECONFIG=${nodeFolder}/kubeconfig ${nodeFolder}/traefik --global.checkNewVersion=false \\
        --providers.kubernetesIngress.nativeLBByDefault --entryPoints.https.address=127.0.0.1:443 --entryPoints.https.http.tls`);
    try {
      await use();
    } finally {
      await this.node.run("systemctl stop kube-proxy traefik");
    }
  }

  /** The pods, the events and the ends of the logs, to explain a failure. */
  async describe(): Promise<string> {
    const list = async (kind: string) => (await this.api.kubectl("get", "--all-namespaces", kind)).stdout;
    const logs = await this.node.run("for unit in kubelet kube-proxy traefik; do journalctl --unit $unit --lines 20; done; tail --lines 20 /var/log/pods/*/*/*.log");
    return [await list("pods"), await list("events"), logs.stdout].join("\n");
  }

  async stop(): Promise<void> {
    for (const forwarder of this.#forwarders) forwarder.kill();
    await this.api.stop();
    await this.node?.stop();
  }

  async #gatherNodeFiles(folder: string): Promise<void> {
    mkdirSync(folder);
    await buildImage(join(folder, "tollbox"));
    await addMkfs(join(folder, "tollbox/root"));

    // Like Kubernetes' own pause image, which is only in a registry, it waits and reaps orphans.
    const layer = tar([{ path: "pause", content: readFileSync(await testTool("catatonit")) }]);
    writeFileSync(join(folder, "pause.tar"), new OciImage([layer], { User: "65535", Entrypoint: ["/pause", "-P"] }).archive());

    for (const name of ["coredns", "kubelet", "kube-proxy", "traefik"]) copyFileSync(await testTool(name), join(folder, name));
    copyFileSync(join(import.meta.dirname, "set-up-node"), join(folder, "set-up-node"));
  }
}

/** Builds Tollbox's image as the manual says, and unpacks it, which would take many minutes if emulated. */
async function buildImage(folder: string): Promise<void> {
  const archive = `${folder}.tar`;
  const mirror = await GvisorMirror.start(join(programFolder, "../libexec/runsc"));
  await runToEnd(join(k8s, "image/build"), [archive], { env: { ...process.env, ...mirror.variables } });
  const { layout, layers, diffIds } = await unpackImage(archive, folder);
  for (const file of [archive, ...layers.map((layer) => join(layout, layer))]) rmSync(file);
  const chainId = diffIds.reduce((below, layer) => `sha256:${hash("sha256", `${below} ${layer}`)}`);
  writeFileSync(join(folder, "chain-id"), chainId);
}

/** As the manual says for sessions' disks. conda-forge's build finds its libraries in ../lib. */
async function addMkfs(root: string): Promise<void> {
  const script = `install -D "$mkfs" sbin/mkfs.ext4
    ldd "$mkfs" | grep -oP '/\\S+/bin/\\.\\./lib/\\S+' | xargs install -D -t lib`;
  const { exitCode, stderr } = await shell(root, script, { variables: { mkfs: await testTool("mkfs.ext4") } });
  assert.equal(exitCode, 0, stderr);
}

/** Unlike a hostPath, it is given to the pod's group, as a storage class's volume is. */
function localVolume(name: string, storage: string): object {
  const anyLinux = { key: "kubernetes.io/os", operator: "In", values: ["linux"] };
  return {
    apiVersion: "v1",
    kind: "PersistentVolume",
    metadata: { name },
    spec: {
      capacity: { storage },
      accessModes: ["ReadWriteOnce"],
      local: { path: `/srv/volumes/${name}` },
      nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [anyLinux] }] } },
    },
  };
}
