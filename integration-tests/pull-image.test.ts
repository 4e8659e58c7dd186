// scripts/pull-image, given images that are wrong or hostile. Each aims only at this test's own folder.

import assert from "node:assert/strict";
import { existsSync, lstatSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { cannotChangeUser, expectFields, ordinaryUid, run } from "./harness/index.ts";
import { forgetImages, OciImage, Registry, scripts, tar, type TarEntry } from "./harness/registry.ts";

const notRoot = await cannotChangeUser();
// Short, since a tar header has 100 bytes for a path.
const folder = mkdtempSync("/tmp/tollbox-pull-");
after(() => {
  forgetImages();
  rmSync(folder, { recursive: true });
});

const pull = (source: string) => run(join(scripts, "pull-image"), [source], 280_000);
const shell = tar([{ path: "bin/" }, { path: "bin/sh" }]);

function pullArchive(image: OciImage) {
  writeFileSync(join(folder, "an image:1.tar"), image.archive());
  return pull(join(folder, "an image:1.tar"));
}

const outside = join(folder, "outside");
mkdirSync(join(outside, "user"), { recursive: true, mode: 0o700 });
writeFileSync(join(outside, "passwd"), "the host's own", { mode: 0o600 });
const snapshot = () =>
  [".", ...readdirSync(outside, { recursive: true, encoding: "utf8" })].map((name) => {
    const { mode, nlink, size, ctimeMs } = lstatSync(join(outside, name));
    return { name, mode, nlink, size, ctimeMs };
  });
const climb = "../".repeat(12) + outside.slice(1);

const hostile: Record<string, TarEntry[][]> = {
  "a path with ..": [[{ path: `${climb}/new` }]],
  "a path with .. inside": [[{ path: `bin/${climb}/new` }]],
  "an absolute path": [[{ path: `${outside}/new` }]],
  "a file below a link": [[{ path: "out", symlink: outside }, { path: "out/new" }]],
  "a file below a relative link": [[{ path: "out", symlink: climb }, { path: "out/new" }]],
  "a file below an earlier layer's link": [[{ path: "out", symlink: outside }], [{ path: "out/new" }]],
  "a file below a later layer's link": [[{ path: "out/new" }], [{ path: "out", symlink: outside }]],
  "a whiteout below a link": [[{ path: "out", symlink: outside }], [{ path: "out/.wh.passwd" }]],
  "a whiteout below a folder that replaces a link": [[{ path: "out", symlink: outside }], [{ path: "out/user/.wh..wh..opq" }]],
  "a hard link": [[{ path: "a", hardlink: `${climb}/passwd` }]],
  "a hard link through a link": [[{ path: "out", symlink: outside }, { path: "a", hardlink: "out/passwd" }]],
  "links where the sandbox's own folders go": [
    ["dev", "etc", "home", "run", "tmp", "var"].map((path) => ({ path, symlink: outside })),
    [{ path: "app", symlink: "/opt/../../../opt" }],
  ],
  "links where its own files go": [
    [
      ...["init", "etc/passwd", "etc/hosts"].map((path) => ({ path, symlink: join(outside, "passwd") })),
      { path: "etc/profile.d", symlink: outside },
    ],
  ],
};

// The others are kept inside the image.
const refused = /\.\.|file below a (relative )?link|hard link/;

for (const [name, layers] of Object.entries(hostile)) {
  test(`${name} neither changes nor copies anything outside the image`, async () => {
    const before = snapshot();
    const { exitCode, stdout, stderr } = await pullArchive(new OciImage([shell, ...layers.map(tar)], { WorkingDir: "/app/new" }));
    assert.deepEqual(snapshot(), before);
    if (refused.test(name)) return expectFields({ exitCode, stderr }, { exitCode: 1, stderr: /could not be unpacked/ });
    assert.equal(exitCode, 0, stderr);
    assert.doesNotMatch(readFileSync(join(stdout.trim(), "root/etc/passwd"), "utf8"), /host's own/);
  });
}

test("links that stay inside are kept, and set-uid bits, devices and FIFOs are not", async () => {
  const layer = tar([
    { path: "dev/null", type: "3" },
    { path: "pipe", type: "6" },
    { path: "usr/bin/dash", content: "shell", mode: 0o4755 },
    { path: "usr/bin/same", hardlink: "usr/bin/dash" },
    { path: "usr/bin/sh", symlink: "/usr/lib/../bin/dash" },
    { path: "bin", symlink: "usr/bin" },
  ]);
  const pulled = await pullArchive(new OciImage([layer]));
  expectFields(pulled, { exitCode: 0 });
  const root = join(pulled.stdout.trim(), "root");
  assert.equal(lstatSync(join(root, "usr/bin/same")).mode & 0o7777, 0o755);
  assert.deepEqual(["bin/dash", "dev/null", "pipe"].filter((path) => existsSync(join(root, path))), ["bin/dash"]);
});

test("a whiteout of .. deletes nothing above the image", async () => {
  const { stderr } = await pullArchive(new OciImage([shell, tar([{ path: ".wh..." }])]));
  assert.match(stderr, /refusing to remove/);
});

test("a Python that is too old for cells is not listed as fit for them", async () => {
  const python = tar([{ path: "usr/bin/python3.10" }, { path: "usr/bin/python3", symlink: "python3.10" }]);
  const { stdout } = await pullArchive(new OciImage([shell, python]));
  assert.equal(readFileSync(join(stdout.trim(), "parts"), "utf8"), "shell /bin/sh\npython3 /usr/bin/python3\n");
});

test("a later layer replaces only what it names, whatever the kinds and modes", async () => {
  const first = tar([
    ...["gone", "changed"].flatMap((path) => [{ path, content: "old" }, { path: `link-to-${path}`, hardlink: path }]),
    { path: "folder/file" },
    { path: "file" },
    { path: "closed/", mode: 0o500 },
    { path: "closed/Főtanúsítvány", mode: 0 },
  ]);
  const second = tar([{ path: ".wh.gone" }, { path: "changed", content: "new" }, { path: "folder", symlink: "bin" }, { path: "file/inside" }, { path: "closed/new" }]);
  const pulled = await pullArchive(new OciImage([shell, first, second]));
  expectFields(pulled, { exitCode: 0 });
  const at = (path: string) => join(pulled.stdout.trim(), "root", path);
  assert.deepEqual(["changed", "link-to-changed", "link-to-gone"].map((path) => readFileSync(at(path), "utf8")), ["new", "old", "old"]);
  assert.deepEqual(["folder", "file", "closed"].map((path) => readdirSync(at(path))), [["sh"], ["inside"], ["Főtanúsítvány", "new"]]);
  assert.deepEqual(["gone", ".wh.gone"].filter((path) => existsSync(at(path))), []);
});

test("an ordinary user can unpack one", { skip: notRoot }, async () => {
  // With the scripts and the tools where that user can reach them.
  const script = `source "$1/lib/environment.sh"; use_environment oci; mine=$2/mine; tools=$mine/cache/env/\${TOLLBOX_OCI_ENV##*/}
    chmod 755 "$2"; mkdir -p "$tools"; cp -r "$root"/{scripts,env} "$mine"; touch "$tools.done"; chown -R $3 "$mine"
    mount --bind "$TOLLBOX_OCI_ENV" "$tools"
    exec setpriv --reuid $3 --regid $3 --clear-groups env -i PATH=/usr/bin:/bin HOME="$mine" TOLLBOX_CACHE="$mine/cache" \\
      "$mine/scripts/pull-image" "$2/closed.tar"`;
  const closed = tar([{ path: "closed/", mode: 0 }, { path: "closed/file", content: "a", mode: 0 }]);
  writeFileSync(join(folder, "closed.tar"), new OciImage([shell, closed, closed]).archive(), { mode: 0o644 });
  const pulled = await run("unshare", ["--mount", "bash", "-ec", script, "bash", scripts, folder, String(ordinaryUid)]);
  assert.equal(pulled.exitCode, 0, pulled.stderr);
  expectFields({ ...lstatSync(join(pulled.stdout.trim(), "root/closed/file")) }, { uid: ordinaryUid, mode: 0o100644 });
});

test("an image that no job could use fails to build, with the cure", async () => {
  const hidden = tar([{ path: "home/user/app/main.py" }]);
  const cases: [OciImage, RegExp][] = [
    [new OciImage([tar([{ path: "server" }])]), /lacks \/bin\/sh/],
    [new OciImage([tar([{ path: "bin/sh", symlink: "/bin/sh" }])]), /lacks \/bin\/sh/],
    [new OciImage([shell], {}, "arm64"), /--platform linux\/amd64/],
    [new OciImage([shell, hidden], { WorkingDir: "/home/user/app" }), /would be hidden/],
  ];
  for (const [image, stderr] of cases) expectFields(await pullArchive(image), { exitCode: 1, stderr });

  writeFileSync(join(folder, "exported.tar"), shell);
  expectFields(await pull(join(folder, "exported.tar")), { exitCode: 1, stderr: /docker save/ });
  expectFields(await pull(join(folder, "absent.tar")), { exitCode: 1, stderr: /no readable archive/ });
});

test("a layer that does not match its digest is refused, from a registry and from an archive", async (context) => {
  const image = new OciImage([shell]);
  const [, layer] = [...image.blobs.values()];
  // In gzip's header, where nothing but the digest would notice.
  layer[4] ^= 1;
  const registry = await Registry.start();
  context.after(() => registry.close());
  registry.tags.set("1", image);
  for (const pulled of [await pull(`${registry.reference("1")}@${image.digest}`), await pullArchive(image)]) {
    expectFields(pulled, { exitCode: 1, stderr: /checksum|digest did not match/i });
  }
});
