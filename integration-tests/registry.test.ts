// A real registry, Debian's build of Distribution, on loopback with TLS and a login.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";

import { GvisorMirror } from "./harness/gvisor-mirror.ts";
import { expectFields, expectResult, output, programFolder, Stack, waitFor } from "./harness/index.ts";
import { commandsIn } from "./harness/manual.ts";
import { unpackImage } from "./harness/oci.ts";
import { freePort } from "./harness/ports.ts";
import { baseLayer, forgetImages, OciImage } from "./harness/registry.ts";
import { checkout, shell } from "./harness/shell.ts";
import { testTool } from "./harness/test-tool.ts";

const [server, TOOLS] = [await testTool("docker-registry"), dirname(await testTool("skopeo"))];
const folder = mkdtempSync(join(tmpdir(), "tollbox-registry-"));
const at = (name: string) => join(folder, name);
const address = `127.0.0.1:${await freePort()}`;
const password = "correct horse";
const bcryptOfPassword = "$2b$04$tollboxtollboxtollboxeYjZoGpGokPBLru0crJyRk7H0HtWvXCG";

await output("openssl", [
  ..."req -x509 -newkey rsa:2048 -noenc -subj /CN=registry -addext subjectAltName=IP:127.0.0.1".split(" "),
  ...["-out", at("tls.crt"), "-keyout", at("tls.key")],
]);
writeFileSync(at("htpasswd"), `team:${bcryptOfPassword}\n`);
const settings = {
  version: "0.1",
  storage: { filesystem: { rootdirectory: at("storage") } },
  http: { addr: address, tls: { certificate: at("tls.crt"), key: at("tls.key") } },
  auth: { htpasswd: { realm: "test", path: at("htpasswd") } },
};
writeFileSync(at("registry.yaml"), JSON.stringify(settings));
const registry = spawn(server, ["serve", at("registry.yaml")], { stdio: ["ignore", "ignore", "pipe"] });
process.once("exit", () => registry.kill());
after(() => {
  registry.kill();
  forgetImages();
  rmSync(folder, { recursive: true });
});
let log = "";
registry.stderr.on("data", (text) => (log += text));
await waitFor("the registry to listen", () => log.includes("listening on"));

/** As someone who has logged in, and who is not the executor's user. */
async function asPublisher(script: string, more = {}): Promise<string> {
  const variables = { TOOLS, REGISTRY_AUTH_FILE: at("publisher.json"), SSL_CERT_FILE: at("tls.crt"), no_proxy: "127.0.0.1", ...more };
  const login = `PATH=$PATH:$TOOLS; skopeo login --username team --password '${password}' ${address} >&2`;
  const { exitCode, stdout, stderr } = await shell(folder, `${login}\n${script}`, { variables, timeoutMs: 600_000 });
  assert.equal(exitCode, 0, stderr);
  return stdout;
}

test("an executor is refused a private image until its user has logged in", async (t) => {
  const image = new OciImage([await baseLayer("musl")]);
  writeFileSync(at("app.tar"), image.archive());
  await asPublisher(`skopeo copy oci-archive:app.tar docker://${address}/team/app:1`);

  mkdirSync(at("docker"));
  process.env.DOCKER_CONFIG = at("docker");
  const executor = { image_locks: folder, images: { app: { oci: `${address}/team/app:1` } } };
  const stack = await Stack.start({ plain: true, config: { payments: "off", local: { first_call: false }, executor } });
  t.after(() => stack.close({ keepFiles: !t.passed }));
  const auth = btoa(`team:${password}`);
  for (const secret of [password, auth]) stack.secrets.add(secret);
  const build = () => stack.cli("images", "--build", "app");
  expectFields(await build(), { exitCode: 1, stderr: /authentication required.*docker login/s });

  // What `docker login` writes.
  writeFileSync(at("docker/config.json"), JSON.stringify({ auths: { [address]: { auth } } }));
  expectFields(await build(), { exitCode: 0, stdout: new RegExp(`app +ready +${image.digest}`) });
  const request = { image: "app", command: "echo private" };
  await waitFor("the gateway to offer it", async () => (await stack.internal.get("/images")).text.includes(image.digest));
  const reply = await stack.internal.exec(request);
  expectResult(reply, { stdout: "private\n" });
  expectFields(await stack.verify(request, reply), { image: image.digest });
});

const skip = !process.env.TOLLBOX_TEST_LONG && "it packs the whole image: set TOLLBOX_TEST_LONG";

test("the manual's commands push Tollbox's own image, which comes back whole", { skip, timeout: 900_000 }, async () => {
  mkdirSync(at("build"));
  const commands = commandsIn("docs/kubernetes.md", "skopeo copy")
    .replace("k8s/image/build", '"$CHECKOUT/k8s/image/build" "$PWD/build/tollbox-image.tar"')
    .replace("registry.example", address);
  const [pushed] = /docker:\S+/.exec(commands);
  assert.ok(pushed.startsWith(`docker://${address}/`));
  await asPublisher(commands, { CHECKOUT: checkout, ...(await GvisorMirror.start()).variables });

  const manifestOf = (image: string) => asPublisher(`skopeo inspect --raw ${image}`);
  assert.equal(await manifestOf(pushed), await manifestOf("oci-archive:build/tollbox-image.tar"));
  await asPublisher(`skopeo copy ${pushed} oci-archive:pulled.tar:pulled`);
  const { root } = await unpackImage(at("pulled.tar"), at("pulled"));
  const container = ["--unshare-all", "--ro-bind", root, "/", "--proc", "/proc", "--dev", "/dev"];
  assert.match(await output(join(programFolder, "../libexec/bwrap"), [...container, "/opt/tollbox/bin/tollbox", "--help"]), /audit/);
});
