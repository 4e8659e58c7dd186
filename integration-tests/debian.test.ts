// scripts/lib/debian.sh, against a mirror on loopback whose index Debian did not sign.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";

import { expectFields } from "./harness/index.ts";
import { checkout, shell } from "./harness/shell.ts";
import { testTool } from "./harness/test-tool.ts";

const folder = mkdtempSync(join(tmpdir(), "tollbox-debian-"));
after(() => rmSync(folder, { recursive: true }));

test("a program from Debian has its version beside it", async () => {
  assert.match(readFileSync(join(dirname(await testTool("umoci")), "version"), "utf8"), /^\d\S+\n$/);
});

test("a mirror can supply neither a program nor keys of its own", async (context) => {
  await shell(folder, `mkdir -p p/{DEBIAN,usr/bin,etc/apt/trusted.gpg.d}; chmod 755 p/DEBIAN
    printf 'Package: a\\nVersion: 1\\nArchitecture: all\\n' >p/DEBIAN/control
    touch p/usr/bin/tool p/etc/apt/trusted.gpg.d/debian-archive-trixie-{stable,security-automatic}.asc
    dpkg-deb --build p a.deb`);
  const sha256 = (bytes: string | Buffer) => createHash("sha256").update(bytes).digest("hex");
  const deb = readFileSync(join(folder, "a.deb"));
  const entry = (name: string) => `Package: ${name}\nVersion: 1\nArchitecture: all\nFilename: a.deb\nSize: ${deb.length}\nSHA256: ${sha256(deb)}\n\n`;
  const index = entry("tool") + entry("debian-archive-keyring");
  const files = {
    "/a.deb": deb,
    "/dists/trixie/main/binary-amd64/Packages": index,
    "/dists/trixie/Release": `Codename: trixie\nDate: ${new Date(0).toUTCString()}\nSHA256:\n ${sha256(index)} ${index.length} main/binary-amd64/Packages\n`,
  };
  const server = createServer(({ url }, response) => response.writeHead(files[url] ? 200 : 404).end(files[url]));
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());

  const variables = { CHECKOUT: checkout, TOLLBOX_DEBIAN_MIRROR: `http://127.0.0.1:${server.address().port}`, no_proxy: "127.0.0.1" };
  const fetchTool = (more: object) =>
    shell(folder, `set -e; source "$CHECKOUT/scripts/lib/environment.sh"; source "$root/scripts/lib/debian.sh"
      fetch_debian_program "$PWD/out" tool`, { variables: { ...variables, ...more } });
  // The first test has left Debian's keys in the usual cache.
  expectFields(await fetchTool({}), { exitCode: 1, stderr: /is not signed/ });
  expectFields(await fetchTool({ TOLLBOX_CACHE: join(folder, "cache") }), { exitCode: 1, stderr: /stable\.asc: FAILED/ });
  assert.ok(!existsSync(join(folder, "out/tool")));
});
