import { execFile } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

import { testTool } from "./test-tool.ts";

interface Descriptor {
  digest: string;
  annotations: Record<string, string>;
}

export interface ImageConfig {
  User: string;
  Env: string[];
  Cmd: string[];
}

export interface UnpackedImage {
  root: string;
  config: ImageConfig;
  /** The archive's own files, and the paths of the layers among them. */
  layout: string;
  layers: string[];
  /** The digest of each layer's tar. */
  diffIds: string[];
}

/** Runs a program for however long it takes. */
export const runToEnd = promisify(execFile);

/** Unpacks an OCI archive into a new folder with umoci, which checks every digest. */
export async function unpackImage(archive: string, folder: string): Promise<UnpackedImage> {
  const [layout, root] = [join(folder, "layout"), join(folder, "root")];
  mkdirSync(layout, { recursive: true });
  await runToEnd("tar", ["-xf", archive, "-C", layout]);
  const read = <T>(path: string) => JSON.parse(readFileSync(join(layout, path), "utf8")) as T;
  const pathOf = ({ digest }: Descriptor) => `blobs/${digest.replace(":", "/")}`;

  const [manifest] = read<{ manifests: [Descriptor] }>("index.json").manifests;
  const name = `${layout}:${manifest.annotations["org.opencontainers.image.ref.name"]}`;
  const rootless = process.getuid?.() === 0 ? [] : ["--rootless"];
  await runToEnd(await testTool("umoci"), ["raw", "unpack", ...rootless, "--image", name, root]);
  const parts = read<{ config: Descriptor; layers: Descriptor[] }>(pathOf(manifest));
  const { config, rootfs } = read<{ config: ImageConfig; rootfs: { diff_ids: string[] } }>(pathOf(parts.config));
  return { root, config, layout, layers: parts.layers.map(pathOf), diffIds: rootfs.diff_ids };
}
