// OCI images made byte by byte, as archives and in a registry on loopback.

import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";

import { runToEnd } from "./oci.ts";

export const scripts = join(import.meta.dirname, "../../scripts");

/** A file, unless it is a link or its path ends in a slash. */
export interface TarEntry {
  path: string;
  content?: string | Buffer;
  mode?: number;
  symlink?: string;
  hardlink?: string;
  /** As in a tar header: "3" is a character device, and "6" a FIFO. */
  type?: string;
}

/** Takes any path as it is, which no tar program would. */
export function tar(entries: TarEntry[]): Buffer {
  const blocks = entries.flatMap(({ path, content = "", mode = 0o755, symlink, hardlink, type }) => {
    const [header, body] = [Buffer.alloc(512), Buffer.from(content)];
    const octal = (value: number, at: number, digits: number) =>
      header.write(value.toString(8).padStart(digits, "0"), at);
    const target = symlink ?? hardlink ?? "";
    if (path.length > 100 || target.length > 100) throw new Error(`${path} or its target is too long.`);
    header.write(path);
    octal(mode, 100, 7);
    octal(body.length, 124, 11);
    header.write(" ".repeat(8), 148);
    header.write(type ?? (symlink ? "2" : hardlink ? "1" : path.endsWith("/") ? "5" : "0"), 156);
    header.write(target, 157);
    header.write("ustar\x0000", 257);
    const checksum = header.reduce((sum, byte) => sum + byte, 0);
    octal(checksum, 148, 7);
    return [header, body, Buffer.alloc(-body.length & 511)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

/** The one layer of a small image from scripts/test-image. */
export async function baseLayer(kind: "glibc" | "musl"): Promise<Buffer> {
  const { stdout } = await runToEnd(join(scripts, "test-image"), [kind]);
  // This also installs the tools that unpack, so that no test waits for that.
  await runToEnd(join(scripts, "pull-image"), [join(stdout.trim(), "image.tar")]);
  return readFileSync(join(stdout.trim(), "layer.tar"));
}

const digestOf = (bytes: Buffer) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
const manifestType = "application/vnd.oci.image.manifest.v1+json";
const made = new Set<string>();

export class OciImage {
  readonly blobs = new Map<string, Buffer>();
  /** That of its manifest. No two images share one, so none is ever in the cache. */
  readonly digest: string;
  readonly #descriptor: object;

  constructor(layers: Buffer[], config: object = {}, architecture = "amd64") {
    const rootfs = { type: "layers", diff_ids: layers.map(digestOf) };
    const settings = { os: "linux", architecture, config, rootfs, author: crypto.randomUUID() };
    const manifest = this.#add(manifestType, {
      schemaVersion: 2,
      mediaType: manifestType,
      config: this.#add("application/vnd.oci.image.config.v1+json", settings),
      layers: layers.map((layer) =>
        this.#add("application/vnd.oci.image.layer.v1.tar+gzip", gzipSync(layer, { level: 0 })),
      ),
    });
    this.#descriptor = manifest;
    this.digest = manifest.digest;
    made.add(this.digest);
  }

  #add(mediaType: string, content: object) {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    const digest = digestOf(bytes);
    this.blobs.set(digest, bytes);
    return { mediaType, digest, size: bytes.length };
  }

  /** As `podman save --format oci-archive` writes it. */
  archive(): Buffer {
    return tar([
      { path: "oci-layout", content: JSON.stringify({ imageLayoutVersion: "1.0.0" }) },
      { path: "index.json", content: JSON.stringify({ schemaVersion: 2, manifests: [this.#descriptor] }) },
      ...[...this.blobs].map(([digest, content]) => ({ path: `blobs/${digest.replace(":", "/")}`, content })),
    ]);
  }
}

/** Removes from the cache what was unpacked of this process's images. */
export function forgetImages(): void {
  const cache = join(process.env.TOLLBOX_CACHE ?? join(homedir(), ".cache/tollbox"), "image");
  for (const folder of readdirSync(cache).map((name) => join(cache, name))) {
    const file = join(folder, "digest");
    if (!existsSync(file) || !made.has(readFileSync(file, "utf8").trim())) continue;
    for (const end of ["", ".done", ".lock"]) rmSync(folder + end, { recursive: true, force: true });
  }
}

/** The pulling half of the distribution API, for one repository. */
export class Registry {
  readonly tags = new Map<string, OciImage>();
  /** No blob is sent until this is settled. */
  gate: Promise<unknown> = Promise.resolve();
  readonly #server: Server = createServer((request, response) => {
    const [, kind, name = ""] = /^\/v2\/team\/app\/(manifests|blobs)\/(.+)$/.exec(request.url ?? "") ?? [];
    const digest = this.tags.get(name)?.digest ?? name;
    const bytes = [...this.tags.values()].find(({ blobs }) => blobs.has(digest))?.blobs.get(digest);
    if (!bytes) return void response.writeHead(request.url === "/v2/" ? 200 : 404).end();
    const headers = { "Content-Type": manifestType, "Content-Length": bytes.length, "Docker-Content-Digest": digest };
    void (kind === "blobs" ? this.gate : Promise.resolve()).then(() => response.writeHead(200, headers).end(bytes));
  });

  static async start(): Promise<Registry> {
    const registry = new Registry();
    await once(registry.#server.listen(0, "127.0.0.1"), "listening");
    return registry;
  }

  reference(tag: string): string {
    return `127.0.0.1:${(this.#server.address() as AddressInfo).port}/team/app:${tag}`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }
}
