import { type ChildProcess, spawn } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, openSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { freePort } from "./ports.ts";
import { type Finished, run } from "./programs.ts";
import { testTool } from "./test-tool.ts";
import { waitFor } from "./wait.ts";

/** A real kube-apiserver and etcd, on loopback. There is no controller and no node. */
export class ApiServer {
  readonly folder = mkdtempSync(join(tmpdir(), "tollbox-k8s-"));
  readonly #programs: ChildProcess[] = [];
  #flags: string[] = [];
  #kubectl = "";

  async start(): Promise<void> {
    this.#kubectl = await testTool("kubectl");
    const loopback = async () => `http://127.0.0.1:${await freePort()}`;
    const [store, peers, port] = [await loopback(), await loopback(), await freePort()];
    await this.#spawn("etcd", {
      "data-dir": "etcd",
      "listen-client-urls": store,
      "advertise-client-urls": store,
      "listen-peer-urls": peers,
      "initial-advertise-peer-urls": peers,
      "initial-cluster": `default=${peers}`,
    });

    const token = randomUUID();
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    const key = this.file(
      "accounts.key",
      String(privateKey.export({ type: "sec1", format: "pem" })),
    );
    await this.#spawn("kube-apiserver", {
      "etcd-servers": store,
      "bind-address": "127.0.0.1",
      "advertise-address": "127.0.0.1",
      "secure-port": port,
      "endpoint-reconciler-type": "none",
      "cert-dir": ".",
      "token-auth-file": this.file("tokens.csv", `${token},admin,admin,system:masters\n`),
      "authorization-mode": "RBAC",
      "allow-privileged": true,
      "service-cluster-ip-range": "10.96.0.0/16",
      "service-account-issuer": "https://kubernetes.invalid",
      "service-account-key-file": key,
      "service-account-signing-key-file": key,
      // It waits for accounts that a controller would make.
      "disable-admission-plugins": "ServiceAccount",
    });

    const certificate = join(this.folder, "apiserver.crt");
    this.#flags = asFlags({
      kubeconfig: this.file("kubeconfig", ""),
      "cache-dir": join(this.folder, "cache"),
      server: `https://127.0.0.1:${port}`,
      "certificate-authority": certificate,
      token,
    });
    await waitFor(`kube-apiserver, whose log is in ${this.folder}`, async () => {
      return existsSync(certificate) && (await this.kubectl("get", "--raw=/readyz")).exitCode === 0;
    });
  }

  kubectl(...args: string[]): Promise<Finished> {
    return run(this.#kubectl, [...this.#flags, ...args]);
  }

  file(name: string, content: string): string {
    writeFileSync(join(this.folder, name), content);
    return join(this.folder, name);
  }

  async stop(): Promise<void> {
    for (const program of this.#programs.reverse()) {
      if (program.kill("SIGKILL")) await once(program, "exit");
    }
    rmSync(this.folder, { recursive: true });
  }

  async #spawn(name: string, flags: object): Promise<void> {
    const log = openSync(join(this.folder, `${name}.log`), "w");
    const path = await testTool(name);
    const program = spawn(path, asFlags(flags), { cwd: this.folder, stdio: ["ignore", log, log] });
    process.once("exit", () => program.kill("SIGKILL"));
    this.#programs.push(program);
  }
}

const asFlags = (flags: object) =>
  Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
