import { execFile } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync } from "node:fs";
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

/** Runs a program for however long it takes. */
export const runToEnd = promisify(execFile);

/** Unpacks an OCI archive into a new folder with umoci, which checks every digest. */
export async function unpackImage(
  archive: string,
  folder: string,
): Promise<{ root: string; config: ImageConfig }> {
  const [layout, bundle] = [join(folder, "layout"), join(folder, "bundle")];
  mkdirSync(layout, { recursive: true });
  await runToEnd("tar", ["-xf", archive, "-C", layout]);
  const read = <T>(path: string) => JSON.parse(readFileSync(join(layout, path), "utf8")) as T;
  const blob = <T>({ digest }: Descriptor) => read<T>(`blobs/${digest.replace(":", "/")}`);

  const [manifest] = read<{ manifests: [Descriptor] }>("index.json").manifests;
  const name = `${layout}:${manifest.annotations["org.opencontainers.image.ref.name"]}`;
  const rootless = process.getuid?.() === 0 ? [] : ["--rootless"];
  await runToEnd(await testTool("umoci"), ["unpack", ...rootless, "--image", name, bundle]);
  chmodSync(bundle, 0o755);
  const { config } = blob<{ config: ImageConfig }>(blob<{ config: Descriptor }>(manifest).config);
  return { root: join(bundle, "rootfs"), config };
}
