import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import type { Config } from "./config.ts";
import { Client, orLost } from "./http.ts";
import { freePort } from "./ports.ts";
import { waitFor } from "./wait.ts";

const parts = ["master", "volume", "filer", "s3"];

/** A bucket on a real S3 server, SeaweedFS, which listens on loopback and checks every signature. */
export class Bucket {
  readonly secretKey = randomBytes(20).toString("hex");
  readonly #accessKey = randomBytes(10).toString("hex");
  readonly #folder: string;
  readonly #ports: Record<string, number> = {};
  #process: ChildProcess | undefined;

  private constructor(folder: string) {
    this.#folder = folder;
  }

  static async create(folder: string): Promise<Bucket> {
    mkdirSync(folder, { recursive: true });
    const bucket = new Bucket(folder);
    const ports = new Set<number>();
    while (ports.size < 2 * parts.length) ports.add(await freePort());
    const flags = parts.flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);
    for (const [index, port] of [...ports].entries()) bucket.#ports[flags[index] ?? ""] = port;
    await bucket.start();
    return bucket;
  }

  get url(): string {
    return `http://127.0.0.1:${this.#ports["s3.port"]}/saves`;
  }

  /** For `gateway.store`. */
  get config(): Config {
    const [access_key_file, secret_key_file] = [this.#file("access.key", this.#accessKey), this.#file("secret.key", this.secretKey)];
    return { url: this.url, access_key_file, secret_key_file };
  }

  /** The environment in which rclone knows it as `s3:saves`. */
  get rcloneVariables(): Record<string, string> {
    const remote = [
      "[s3]",
      "type = s3",
      "provider = SeaweedFS",
      `endpoint = ${new URL(this.url).origin}`,
      `access_key_id = ${this.#accessKey}`,
      `secret_access_key = ${this.secretKey}`,
      "no_check_bucket = true",
    ];
    const RCLONE_CONFIG = this.#file("rclone.conf", remote.join("\n"));
    return { RCLONE_CONFIG, AWS_EC2_METADATA_DISABLED: "true", AWS_CA_BUNDLE: "", no_proxy: "127.0.0.1" };
  }

  /** Starts the server on what it had, and waits until it can store and find bytes. */
  async start(): Promise<void> {
    const credentials = [{ accessKey: this.#accessKey, secretKey: this.secretKey }];
    const identity = { name: "tollbox", credentials, actions: ["Read", "Write", "List"] };
    const flags = {
      ...this.#ports,
      dir: ".",
      ip: "127.0.0.1",
      "ip.bind": "127.0.0.1",
      "master.peers": "none",
      "master.telemetry": false,
      "master.volumeSizeLimitMB": 64,
      "volume.max": 64,
      "volume.minFreeSpace": "0",
      "filer.localSocket": "filer.sock",
      s3: true,
      "s3.config": this.#file("s3.json", JSON.stringify({ identities: [identity] })),
      "s3.localSocket": "s3.sock",
      "s3.port.iceberg": 0,
    };
    const logFile = join(this.#folder, "weed.log");
    const log = openSync(logFile, "a");
    const args = ["-logtostderr", "server", ...Object.entries(flags).map(([name, value]) => `-${name}=${value}`)];
    const child = spawn("weed", args, { cwd: this.#folder, stdio: ["ignore", log, log] });
    closeSync(log);
    this.#process = child;
    process.once("exit", () => child.kill("SIGKILL"));

    const serves = async () => {
      // For its first 15 seconds the master adds no volume, and a write that needs one hangs.
      if ((await orLost(this.#client("master").get("/vol/grow?collection=saves&count=1")))?.status !== 200) return false;
      // The filer keeps a bucket as a folder, which a write makes.
      const probe = (method: string, body?: string) => orLost(this.#client("filer").send("/buckets/saves/probe", { method, body }));
      if ((await probe("PUT", "x"))?.status !== 201 || (await probe("DELETE"))?.status !== 204) return false;
      return (await orLost(this.#client("s3").get("/saves")))?.status === 403;
    };
    await waitFor("SeaweedFS to serve", serves).catch((cause: unknown) =>
      Promise.reject(new Error(readFileSync(logFile, "utf8").slice(-2000), { cause })),
    );
  }

  async stop(): Promise<void> {
    const child = this.#process;
    this.#process = undefined;
    if (child?.kill("SIGKILL")) await once(child, "close");
    for (const part of parts) rmSync(`/tmp/seaweedfs-${part}-grpc-${this.#ports[`${part}.port.grpc`]}.sock`, { force: true });
  }

  /** The names of its objects. */
  async objects(folder = ""): Promise<string[]> {
    const { json } = await this.#client("filer").with({ Accept: "application/json" }).get(`/buckets/saves/${folder}?limit=10000`);
    const names: string[] = [];
    for (const { FullPath, Mode } of (json.Entries ?? []) as { FullPath: string; Mode: number }[]) {
      const name = FullPath.replace("/buckets/saves/", "");
      const isFolder = Mode >= 2 ** 31;
      names.push(...(isFolder ? await this.objects(`${name}/`) : [name]));
    }
    return names;
  }

  #client(part: string): Client {
    return new Client(`http://127.0.0.1:${this.#ports[`${part}.port`]}`).with({ Connection: "close" });
  }

  #file(name: string, content: string): string {
    writeFileSync(join(this.#folder, name), content);
    return join(this.#folder, name);
  }
}
