// An operator's own OCI images: one with glibc from a registry, and one with musl from an archive.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { type Client, expectCharges, expectFields, expectProblem, expectResult, run, tollbox, useStack, waitFor } from "./harness/index.ts";
import { connect2026, expectRefusal } from "./harness/mcp.ts";
import { baseLayer, forgetImages, OciImage, Registry, tar } from "./harness/registry.ts";
import { launcher, Session } from "./harness/sessions.ts";

const own = tar([
  { path: "app/" },
  { path: "app/bin/" },
  { path: "app/bin/greet", content: '#!/bin/sh\necho "$GREETING from $PWD"\n', mode: 0o700 },
  { path: "app/removed", content: "a secret of the build" },
  { path: "app/replaced/" },
  { path: "app/replaced/old" },
]);
const changes = tar([{ path: "app/.wh.removed" }, { path: "app/replaced/.wh..wh..opq" }, { path: "app/replaced/new" }]);
const config = {
  Env: ["PATH=/app/bin:/usr/bin:/bin", "GREETING=it's a=b", "HOME=/root"],
  WorkingDir: "/app",
  User: "root",
  Entrypoint: ["false"],
};
const [glibc, musl] = await Promise.all([baseLayer("glibc"), baseLayer("musl")]);
const images = { app: new OciImage([glibc, own, changes], config), musl: new OciImage([musl, own, changes], config) };

const folder = mkdtempSync(join(tmpdir(), "tollbox-oci-"));
writeFileSync(join(folder, "musl.tar"), images.musl.archive());
const registry = await Registry.start();
registry.tags.set("1", images.app);
const pulling = Promise.withResolvers<void>();
registry.gate = pulling.promise;

const stack = await useStack({
  plain: true,
  config: {
    local: { first_call: false },
    gateway: { queue_timeout: "1s" },
    executor: {
      launcher,
      image_locks: folder,
      images: {
        app: { oci: registry.reference("1") },
        musl: { oci: join(folder, "musl.tar") },
        typo: { oci: registry.reference("2") },
      },
    },
  },
});
after(() => {
  registry.close();
  forgetImages();
  rmSync(folder, { recursive: true });
});

const listed = async (name: string) => (await stack.http.get("/images")).json.images.find((image) => image.name === name);
const reaches = (name: string, state: string) => waitFor(`${name} to be ${state}`, async () => (await listed(name)).state === state);

test("a job that cannot wait for its image is told so, and is not charged", async () => {
  await waitFor("the pull", async () => (await listed("app")).progress === "Pulling the image's layers");
  expectFields(await listed("app"), { state: "building", digest: null });
  const wallet = await stack.wallet();
  const paying = stack.http.with(await wallet.sign());
  expectProblem(await paying.exec({ image: "app", command: "true" }), 503, "image_building", /"app" is being built.*Pulling/);
  expectProblem(await stack.internal.post("/sessions", { image: "app" }), 503, "image_building");
  await expectCharges(wallet);

  pulling.resolve();
  await reaches("app", "ready");
  expectResult(await paying.exec({ image: "app", command: "true" }), { exitCode: 0 });
  await expectCharges(wallet, 1);
});

for (const [image, { digest }] of Object.entries(images)) {
  test(`${image} runs a job with its ENV and WORKDIR, and the receipt names its digest`, async () => {
    await reaches(image, "ready");
    const request = { image, command: "greet; echo $HOME $(id -un); ls . replaced; touch a 2>/dev/null || echo read-only" };
    const reply = await stack.internal.exec(request);
    const stdout = "it's a=b from /app\n/home/user user\n.:\nbin\nreplaced\n\nreplaced:\nnew\nread-only\n";
    expectResult(reply, { stdout, stderr: "" });
    expectFields(await stack.verify(request, reply), { image: digest, launcher });

    const chosen = { image, command: "greet; cat a", cwd: "/workspace", env: { GREETING: "hi" }, files: [{ path: "a", content: "b" }] };
    expectResult(await stack.internal.exec(chosen), { stdout: "hi from /workspace\nb" });
    expectResult(await stack.internal.exec({ image, command: `: ${"x".repeat(200_000)}; echo long` }), { stdout: "long\n" });
  });

  test(`${image} holds a session, whose login shell keeps the image's PATH`, async () => {
    const session = await Session.start(stack, stack.internal, { image });
    await session.write("note", "kept");
    assert.equal(await session.run("cp /workspace/note ~; sh -lc greet"), "it's a=b from /app\n");
    await session.pause();
    await session.resume();
    assert.equal(await session.read("~/note"), "kept");
    const terminal = await session.spawn("test -t 0 && echo terminal", { pty: { cols: 80, rows: 24 } });
    await session.printed(terminal, /terminal/);
    await session.stop();
  });
}

test("the second image has musl and no bash", async () => {
  const command = "command -v bash; /lib/ld-musl-x86_64.so.1 2>&1 | head -n1";
  expectResult(await stack.internal.exec({ image: "musl", command }), { stdout: "musl libc (x86_64)\n" });
});

test("what needs a part that the image lacks is refused before any offer of payment", async () => {
  assert.deepEqual((await listed("app")).parts, ["bash", "python3", "python>=3.11", "shell"]);
  const execute = (client: Client, request: object) => client.post("/v1/sandbox/execute", request);
  expectProblem(await execute(stack.http, { image: "app", runtime: "node", code: "1" }), 400, "invalid_request", /"app" has no node/);
  expectProblem(await execute(stack.http, { image: "musl", runtime: "python", code: "1" }), 400, "invalid_request", /no python3/);
  const { json } = await execute(stack.internal, { image: "app", runtime: "python", code: "import os; print(os.getcwd())" });
  assert.equal(atob(json.result.output.stdoutBase64), "/app\n");

  const session = await Session.start(stack, stack.internal, { image: "app" });
  const unpaid = session.as(stack.http);
  expectProblem(await unpaid.cell("1"), 400, "invalid_request", /no IPython/);
  expectProblem(await unpaid.cell("1", { language: "javascript" }), 400, "invalid_request", /no node/);
  const client = await connect2026(stack, { key: stack.about.internalApiKey });
  const viaMcp = { kind: "mcp", wallet_address: "anon", endpoint: "true", action: "list" };
  expectRefusal(await client.callTool({ name: "sandbox_exec", arguments: viaMcp }), "invalid_request", /no mcp/);
  await client.close();
  await session.stop();
});

// The rest has nothing to do with the launcher.
if (launcher !== "gvisor") {
  test("an image that failed says why to the operator alone, who builds it again with one command", async () => {
    await reaches("typo", "failed");
    assert.doesNotMatch((await stack.http.get("/images")).text, /team\/app/);
    const doctor = await stack.cli("doctor");
    expectFields(doctor, { exitCode: 1, stdout: /typo could not be built.*did not give.*team\/app:2/s });
    expectFields(await stack.cli("images", "--build", "typo"), { exitCode: 1, stderr: /typo could not be built/ });
    expectFields(await stack.cli("images", "--build", "nonesuch"), { exitCode: 2, stderr: /no image "nonesuch"/ });

    const cured = new OciImage([musl]);
    registry.tags.set("2", cured);
    expectFields(await stack.cli("images", "--build", "typo"), { exitCode: 0, stdout: new RegExp(`typo +ready +${cured.digest}`) });
    await reaches("typo", "ready");
    expectResult(await stack.internal.exec({ image: "typo", command: "pwd" }), { stdout: "/workspace\n" });
  });

  test("after a restart an image is ready at once, and a tag that has moved does not change it", async () => {
    registry.tags.set("1", new OciImage([musl]));
    await stack.restart({});
    for (const [name, { digest }] of Object.entries(images)) expectFields(await listed(name), { state: "ready", digest });
  });

  test("with no stack running, the command builds an archive that is named from the config's folder", async () => {
    const image = new OciImage([musl]);
    writeFileSync(join(folder, "other.tar"), image.archive());
    writeFileSync(join(folder, "tollbox.yaml"), "executor: {image_locks: ., images: {other: {oci: other.tar}}}");
    const command = (...more: string[]) => run(tollbox, ["images", "--config", join(folder, "tollbox.yaml"), "--data", join(folder, "data"), ...more]);
    expectFields(await command(), { exitCode: 0, stdout: /other +absent/ });
    expectFields(await command("--build", "other"), { exitCode: 0, stdout: new RegExp(`other +ready +${image.digest}`) });
    expectFields(await command(), { exitCode: 0, stdout: /other +ready/ });
  });
}
