// The container image, and the five services run from it as the manifests say, under a stand-in
// for the kubelet. vm/pods.vm.ts has a real one.

import assert from "node:assert/strict";
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { output } from "./harness/index.ts";
import { k8s } from "./harness/manifests.ts";
import { runInOwnNetwork } from "./harness/network.ts";
import { unpackImage } from "./harness/oci.ts";

const folder = mkdtempSync(join(tmpdir(), "tollbox-image-"));
after(() => rmSync(folder, { recursive: true }));

test("the packer gives the same bytes twice, which umoci unpacks to the same files", async () => {
  const tree = join(folder, "tree");
  const files = ["opt/tollbox/share/images/default/digest", "opt/tollbox/bin/tollbox"];
  for (const file of files) {
    mkdirSync(join(tree, file, ".."), { recursive: true });
    writeFileSync(join(tree, file), file);
  }
  symlinkSync("opt/tollbox", join(tree, "lib64"));
  const [first, second] = [join(folder, "first.tar"), join(folder, "second.tar")];
  await output(join(k8s, "image/pack"), [tree, first]);
  utimesSync(join(tree, files[0]), 1, 1);
  await output(join(k8s, "image/pack"), [tree, second]);
  assert.ok(readFileSync(first).equals(readFileSync(second)));

  const { root, config } = await unpackImage(first, join(folder, "small"));
  for (const file of files) assert.equal(readFileSync(join(root, file), "utf8"), file);
  assert.equal(readlinkSync(join(root, "lib64")), "opt/tollbox");
  assert.deepEqual(config, { User: "65532:65532", Env: ["PATH=/opt/tollbox/bin"], Cmd: ["tollbox", "--help"] });
});

const skip = process.getuid() !== 0 && "It takes root to be a kubelet.";

test("the services run from the image, in a network of their own", { skip }, (t) => {
  // The manifests listen on every address, so there must be none but loopback.
  runInOwnNetwork(t, join(import.meta.dirname, "image-pods.ts"), 280_000);
});
