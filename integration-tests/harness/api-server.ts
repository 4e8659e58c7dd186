import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import type { Manifest } from "./manifests.ts";
import { freePort } from "./ports.ts";
import { type Finished, output, run } from "./programs.ts";
import { testTool } from "./test-tool.ts";
import { waitFor } from "./wait.ts";

/** A real kube-apiserver and etcd, on loopback. It starts with no controller and no node. */
export class ApiServer {
  readonly folder = mkdtempSync(join(tmpdir(), "tollbox-k8s-"));
  /** An administrator's. It needs no other file. */
  readonly kubeconfig = join(this.folder, "kubeconfig");
  /** Self-signed. It shows this to its clients, and to kubelets. */
  readonly certificate = join(this.folder, "apiserver.crt");
  port = 0;
  readonly #programs: ChildProcess[] = [];
  #kubectl = "";

  async start(): Promise<void> {
    this.#kubectl = await testTool("kubectl");
    const loopback = async () => `http://127.0.0.1:${await freePort()}`;
    const [store, peers] = [await loopback(), await loopback()];
    this.port = await freePort();
    await this.#spawn("etcd", {
      "data-dir": "etcd",
      "listen-client-urls": store,
      "advertise-client-urls": store,
      "listen-peer-urls": peers,
      "initial-advertise-peer-urls": peers,
      "initial-cluster": `default=${peers}`,
    });

    const token = randomUUID();
    const key = join(this.folder, "apiserver.key");
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=apiserver";
    const address = ["-addext", "subjectAltName=IP:127.0.0.1"];
    await output("openssl", [...request.split(" "), ...address, "-keyout", key, "-out", this.certificate]);
    await this.#spawn("kube-apiserver", {
      "etcd-servers": store,
      "bind-address": "127.0.0.1",
      "advertise-address": "127.0.0.1",
      "secure-port": this.port,
      "endpoint-reconciler-type": "none",
      "tls-cert-file": this.certificate,
      "tls-private-key-file": key,
      "kubelet-client-certificate": this.certificate,
      "kubelet-client-key": key,
      "kubelet-preferred-address-types": "Hostname",
      "token-auth-file": this.file("tokens.csv", `${token},admin,admin,system:masters\n`),
      "authorization-mode": "RBAC",
      "allow-privileged": true,
      "service-cluster-ip-range": "10.96.0.0/16",
      "service-account-issuer": "https://kubernetes.invalid",
      "service-account-key-file": this.certificate,
      "service-account-signing-key-file": key,
      // It waits for accounts that a controller would make.
      "disable-admission-plugins": "ServiceAccount",
    });

    this.#writeKubeconfig(token);
    await waitFor(`kube-apiserver, whose log is in ${this.folder}`, async () => {
      return (await this.kubectl("get", "--raw=/readyz")).exitCode === 0;
    });
  }

  /** Adds the scheduler and the controller manager. */
  async startControllers(): Promise<void> {
    const flags = { kubeconfig: this.kubeconfig, "leader-elect": false, "secure-port": 0 };
    await this.#spawn("kube-scheduler", flags);
    // An emulated node can be slow to report.
    await this.#spawn("kube-controller-manager", { ...flags, "node-monitor-grace-period": "10m" });
  }

  /** The command that `kubectl` runs, less its arguments. */
  get kubectlCommand(): [string, ...string[]] {
    return [this.#kubectl, ...asFlags({ kubeconfig: this.kubeconfig, "cache-dir": join(this.folder, "cache") })];
  }

  /** One that waits for a condition ends by its own --timeout. */
  kubectl(...args: string[]): Promise<Finished> {
    const [program, ...flags] = this.kubectlCommand;
    return run(program, [...flags, ...args], args.some((arg) => arg.startsWith("--timeout")) ? 0 : undefined);
  }

  /** Runs a kubectl that must succeed, and returns what it printed. */
  async succeed(...args: string[]): Promise<string> {
    const { exitCode, stdout, stderr } = await this.kubectl(...args);
    assert.equal(exitCode, 0, stderr);
    return stdout;
  }

  file(name: string, content: string): string {
    writeFileSync(join(this.folder, name), content);
    return join(this.folder, name);
  }

  /** Writes objects to a file, for `kubectl apply -f`. */
  listFile(items: object[]): string {
    return this.file("list.json", JSON.stringify({ apiVersion: "v1", kind: "List", items }));
  }

  async stop(): Promise<void> {
    for (const program of this.#programs.reverse()) {
      if (program.kill("SIGKILL")) await once(program, "exit");
    }
    rmSync(this.folder, { recursive: true });
  }

  #writeKubeconfig(token: string): void {
    const cluster = {
      server: `https://127.0.0.1:${this.port}`,
      "certificate-authority-data": readFileSync(this.certificate, "base64"),
    };
    const config = {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: "test", cluster }],
      users: [{ name: "admin", user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "admin" } }],
      "current-context": "test",
    };
    writeFileSync(this.kubeconfig, JSON.stringify(config));
  }

  async #spawn(name: string, flags: object): Promise<void> {
    const log = openSync(join(this.folder, `${name}.log`), "w");
    const path = await testTool(name);
    const program = spawn(path, asFlags(flags), { cwd: this.folder, stdio: ["ignore", log, log] });
    process.once("exit", () => program.kill("SIGKILL"));
    this.#programs.push(program);
  }
}

/** Makes an operator's kind known, with a schema that takes anything. */
export function standInDefinition({ apiVersion, kind }: Manifest): object {
  const [group, name] = apiVersion.split("/");
  const plural = `${kind.toLowerCase()}s`;
  const schema = {
    openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true },
  };
  const versions = [{ name, served: true, storage: true, schema }];
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: "Namespaced", names: { kind, plural }, versions },
  };
}

const asFlags = (flags: object) =>
  Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
