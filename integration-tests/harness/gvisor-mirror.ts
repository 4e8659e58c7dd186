import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { listen } from "./ports.ts";
import { output } from "./programs.ts";

const archivePath = "/release/latest/x86_64/gvisor.tar.bz2";

/** Stands in for gVisor's downloads, on loopback. Unless it is given a real one, its runsc can only print a version. */
export class GvisorMirror {
  archive = Buffer.alloc(0);
  published = "";
  downloads = 0;
  #address = "";
  readonly #server = createServer(({ url }, response) => {
    if (url === `${archivePath}.sha512`) return void response.end(this.published);
    if (url !== archivePath) return void response.writeHead(404).end();
    this.downloads++;
    response.end(this.archive);
  });

  static async start(runsc?: string): Promise<GvisorMirror> {
    const mirror = new GvisorMirror();
    await mirror.publish("20260928.0", runsc);
    mirror.#address = await listen(mirror.#server.unref());
    return mirror;
  }

  /** The environment that sends the installer here. */
  get variables(): Record<string, string> {
    return { TOLLBOX_GVISOR_MIRROR: `http://${this.#address}`, no_proxy: "127.0.0.1" };
  }

  async publish(version: string, runsc?: string): Promise<void> {
    const folder = mkdtempSync(join(tmpdir(), "tollbox-gvisor-"));
    mkdirSync(join(folder, "gvisor-bin"));
    for (const name of ["runsc", "containerd-shim-runsc-v1", "gvisor-bin/gvisor_sentry"]) {
      writeFileSync(join(folder, name), `#!/bin/sh\necho runsc version release-${version}\n`, { mode: 0o700 });
    }
    if (runsc) copyFileSync(runsc, join(folder, "runsc"));
    const file = join(folder, "archive");
    await output("tar", ["-cjf", file, "-C", folder, "runsc", "containerd-shim-runsc-v1", "gvisor-bin"]);
    this.archive = readFileSync(file);
    this.published = `${createHash("sha512").update(this.archive).digest("hex")}  gvisor.tar.bz2\n`;
    rmSync(folder, { recursive: true });
  }
}
