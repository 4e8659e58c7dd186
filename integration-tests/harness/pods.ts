import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";

import type { Container, Manifest, Volume, Workload } from "./manifests.ts";

/** An unpacked image. */
export interface Image {
  root: string;
  /** Each is NAME=value. */
  environment: string[];
}

interface Started {
  pid: number;
  exitCode: Promise<unknown>;
}

/**
 * Does a kubelet's part for one replica of a workload, with bubblewrap: the image as the root, and
 * the manifest's user, volumes, variables and arguments. It shares the caller's network, and applies
 * no seccomp profile and no resource limit. It needs root.
 */
export class Pod {
  /** What its containers have printed. */
  log = "";
  ended = false;
  readonly #workload: Workload;
  readonly #cluster: Manifest[];
  readonly #image: Image;
  readonly #folder: string;
  #main: Started | undefined;

  constructor(workload: Workload, cluster: Manifest[], image: Image, folder: string) {
    this.#workload = workload;
    this.#cluster = cluster;
    this.#image = image;
    this.#folder = join(folder, workload.metadata.name);
  }

  get container(): Container {
    return this.#spec.containers[0];
  }

  /** Returns once the init containers have succeeded, and the main one has been started. */
  async start(): Promise<void> {
    const claims = this.#workload.spec.volumeClaimTemplates?.map(({ metadata }) => metadata) ?? [];
    for (const volume of [...this.#spec.volumes, ...claims]) this.#fill(volume);
    writeFileSync(join(this.#folder, "hosts"), `127.0.0.1 localhost ${this.#names().join(" ")}\n`);
    for (const container of this.#spec.initContainers ?? []) {
      assert.equal(await (await this.#run(container)).exitCode, 0, this.log);
    }
    this.#main = await this.#run(this.container);
    this.ended = false;
    void this.#main.exitCode.then(() => (this.ended = true));
  }

  /** Sends SIGTERM, and gives the exit code. */
  async stop(): Promise<unknown> {
    if (this.#main && !this.ended) process.kill(this.#main.pid, "SIGTERM");
    return this.#main?.exitCode;
  }

  get #spec() {
    return this.#workload.spec.template.spec;
  }

  /** The Services, as this pod's resolver would know them. */
  #names(): string[] {
    const services = this.#cluster.filter(({ kind }) => kind === "Service");
    return services.flatMap(({ metadata: { name, namespace } }) => [
      `${name}.${namespace}`,
      ...(namespace === this.#workload.metadata.namespace ? [name] : []),
    ]);
  }

  #data(kind: "Secret" | "ConfigMap", name: string): Record<string, Buffer> {
    const { namespace } = this.#workload.metadata;
    const found = this.#cluster.find(
      (each) =>
        each.kind === kind && each.metadata.name === name && each.metadata.namespace === namespace,
    );
    const entries = Object.entries(found?.data ?? assert.fail(`no ${kind} ${namespace}/${name}`));
    const encoding = kind === "Secret" ? "base64" : "utf8";
    return Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(value, encoding)]));
  }

  #fill({ name, secret, configMap }: Volume): void {
    const folder = join(this.#folder, name);
    const group = this.#spec.securityContext?.fsGroup ?? 0;
    mkdirSync(folder, { recursive: true });
    chownSync(folder, 0, group);
    chmodSync(folder, 0o775);
    const files = secret
      ? this.#data("Secret", secret.secretName)
      : configMap && this.#data("ConfigMap", configMap.name);
    for (const [key, content] of Object.entries(files ?? {})) {
      if (secret?.items?.every((item) => item.key !== key)) continue;
      writeFileSync(join(folder, key), content, { mode: secret?.defaultMode ?? 0o644 });
      chownSync(join(folder, key), 0, group);
    }
  }

  #mounts({ securityContext, volumeMounts }: Container): string[] {
    const { root } = this.#image;
    writeFileSync(join(root, "etc/hosts"), "", { flag: "a" });
    for (const { mountPath } of volumeMounts) mkdirSync(join(root, mountPath), { recursive: true });
    return [
      [securityContext.readOnlyRootFilesystem ? "--ro-bind" : "--bind", root, "/"],
      ["--dev", "/dev", "--bind", "/proc", "/proc"],
      securityContext.privileged ? ["--bind", "/sys", "/sys"] : ["--cap-drop", "ALL"],
      ["--ro-bind", join(this.#folder, "hosts"), "/etc/hosts"],
      ...volumeMounts.map(({ name, mountPath, readOnly }) => [
        readOnly ? "--ro-bind" : "--bind",
        join(this.#folder, name),
        mountPath,
      ]),
    ].flat();
  }

  async #run(container: Container): Promise<Started> {
    const variables = [
      ...this.#image.environment.map((pair) => pair.split("=")),
      ...(container.env ?? []).map(({ name, valueFrom: { secretKeyRef } }) => [
        name,
        String(this.#data("Secret", secretKeyRef.name)[secretKeyRef.key]),
      ]),
    ];
    const user = container.securityContext.runAsUser ?? this.#spec.securityContext?.runAsUser;
    const child = spawn(
      join(this.#image.root, "opt/tollbox/libexec/bwrap"),
      [
        ...this.#mounts(container),
        ...["--chdir", "/", "--die-with-parent", "--info-fd", "3"],
        ...variables.flatMap((pair) => ["--setenv", ...pair]),
        ...container.command,
        ...container.args,
      ],
      { uid: user, gid: user, cwd: "/", env: {}, stdio: ["ignore", "pipe", "pipe", "pipe"] },
    );
    for (const stream of [child.stdout, child.stderr]) {
      stream?.on("data", (bytes: Buffer) => (this.log += String(bytes)));
    }
    const exitCode = once(child, "close").then(() => child.exitCode);
    const info = await text(child.stdio[3] as Readable);
    const pid = Number(/"child-pid": (\d+)/.exec(info)?.[1] ?? assert.fail(this.log));
    return { pid, exitCode };
  }
}
