// POST /browser against sites on loopback. All that needs Chromium's image is in the long tests.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text as textOf } from "node:stream/consumers";
import { after, describe, test } from "node:test";

import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";

import {
  expectCharges,
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectResult,
  run,
  runJobByGrpc,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { connect2025, expectAnswer, expectRefusal } from "./harness/mcp.ts";
import { Contract, type OpenApi } from "./harness/openapi.ts";
import { createKey } from "./harness/policies.ts";
import { baseLayer, forgetImages, OciImage, scripts, tar } from "./harness/registry.ts";
import { startOnceBuilt } from "./harness/sessions.ts";

const form = `<!doctype html><meta charset="utf-8"><title>Order</title>
  <form method="post" action="/order"><label>Name <input name="name"></label>
  <select name="size"><option>small<option>large</select> <button>Send</button></form>`;

const shop: RequestListener = (request, response) => {
  const { pathname, searchParams } = new URL(request.url ?? "", "http://shop");
  const show = (html: string, status = 200) => response.writeHead(status, { "Content-Type": "text/html; charset=utf-8" }).end(html);
  if (pathname === "/") return show(form);
  if (pathname === "/away") return response.writeHead(302, { Location: searchParams.get("to") ?? "" }).end();
  if (pathname !== "/order") return show("No such page", 404);
  void textOf(request).then((body) => {
    const order = new URLSearchParams(body);
    show(`<title>Thanks</title><h1>Thank you, ${order.get("name") ?? ""}</h1><p>Size: ${order.get("size") ?? ""} 日本語 🙂`);
  });
};

async function serve(address: string) {
  const site = { connections: 0, upgrades: 0 };
  const server = createServer(shop);
  server.on("connection", () => (site.connections += 1));
  server.on("upgrade", (_, socket) => {
    site.upgrades += 1;
    socket.destroy();
  });
  await once(server.listen(0, address), "listening");
  after(() => {
    server.close().closeAllConnections();
  });
  const { port } = server.address() as AddressInfo;
  return Object.assign(site, { port, host: `${address}:${port}`, url: `http://${address}:${port}` });
}

// In a sandbox, 127.0.0.1 is its own, and a listed port is forwarded. Others go by the proxy.
const [local, remote] = [await serve("127.0.0.1"), await serve("127.0.0.2")];
const [unlistedLocal, unlisted] = [await serve("127.0.0.1"), await serve("127.0.0.2")];
const network = [local.host, remote.host];
const noAdmin = { deny_if: [{ conditions: [{ path: "args.url", op: "contains", value: "/admin" }] }] };
const stack = await useStack({
  policy: { version: "1", default: "allow", tools: { browser: noAdmin } },
  config: { local: { first_call: false }, executor: { network }, gateway: { limits: { timeout: "4m" } } },
});

async function callByMcp(args: Record<string, unknown>) {
  const mcp = await connect2025(stack, { key: stack.about.internalApiKey });
  const result = (await mcp.callTool({ name: "browser", arguments: args })) as CallToolResult;
  await mcp.close();
  return result;
}

const callByGrpc = (args: object) => runJobByGrpc(stack.about.grpcAddress, "browser", args, { "x-api-key": stack.about.internalApiKey });

test("an unlisted host is refused on every door, before any offer of payment", async () => {
  const wallet = await stack.wallet();
  const paying = await wallet.stockClient(stack.http);
  const cause = /^url cannot be opened\. \S+ is not on the operator's list/;
  for (const url of [unlisted.url, unlistedLocal.url, `localhost:${unlistedLocal.port}`, `http://[::1]:${unlisted.port}`]) {
    expectProblem(await paying.post("/browser", { url }), 400, "invalid_request", cause);
  }
  expectRefusal(await callByMcp({ url: unlisted.url }), "invalid_request", cause);
  assert.equal((await callByGrpc({ url: unlisted.url })).code, "InvalidArgument");
  await expectNothingHappened(stack, wallet);
  assert.equal(unlisted.connections + unlistedLocal.connections, 0);
});

test("a key with no network, or too little memory, is told so", async () => {
  const offline = await createKey(stack, "offline", "--network", "off");
  expectProblem(await offline.client.post("/browser", { url: local.url }), 403, "denied", /no network/);
  const small = await createKey(stack, "small", "--memory-mib", "256");
  expectProblem(await small.client.post("/browser", { html: "a" }), 400, "invalid_request", /needs 512 MiB/);
});

test("it is on offer at five cents", async () => {
  assert.match((await stack.http.get("/llms.txt")).text, /### browser\n\n.*Price: \$0\.05\./);
  const mcp = await connect2025(stack);
  const tool = (await mcp.listTools()).tools.find(({ name }) => name === "browser");
  await mcp.close();
  assert.match(tool?.description ?? "", /\$0\.05.*30 s.*1024 MiB/s);
});

const skip = !process.env.TOLLBOX_TEST_LONG && "it builds the browser image: set TOLLBOX_TEST_LONG";
// No test is to depend on the machine's speed.
const patient = { timeout_ms: 240_000 };
const visit = (request: object) => stack.internal.post("/browser", { ...patient, outputs: ["text"], ...request });
const bytesOf = (base64: unknown) => Buffer.from(String(base64), "base64");
const sizeOf = (png: Buffer) => [png.readUInt32BE(16), png.readUInt32BE(20)];

for (const launcher of ["namespaces", "gvisor"]) {
  describe(launcher, { skip }, () => {
    test("a session looks at its own server", async () => {
      await stack.restart({ executor: { launcher, network } });
      const session = await startOnceBuilt(stack, { image: "browser" });
      await session.write("index.html", "<h1>My own page</h1>");
      await session.printed(await session.spawn("python3 -m http.server 8000"), /Serving/);
      await session.write(
        "look.js",
        `require("playwright").chromium.launch().then(async (browser) => {
           const page = await browser.newPage();
           await page.goto("http://localhost:8000");
           console.log(await page.innerText("h1"));
           await page.screenshot({ path: "page.png" });
           await browser.close();
         });`,
      );
      expectResult(await session.exec({ command: "node look.js", ...patient }), { stderr: "", stdout: "My own page\n" });
      assert.deepEqual(sizeOf(await session.download("page.png")), [1280, 720]);
      expectResult(await session.exec({ command: "chromium --dump-dom http://localhost:8000", ...patient }), { stdout: /My own page/ });
      await session.stop();
    });

    test("a paid call fills in a form, and gives the text, a screenshot and a PDF", async () => {
      const wallet = await stack.wallet();
      const contract = new Contract(JSON.parse((await stack.http.get("/openapi.json")).text) as OpenApi);
      const paying = await wallet.stockClient(contract.watch(stack.http));
      const request = {
        url: local.url,
        script: `await page.getByLabel("Name").fill("Zoë"); await page.selectOption("select", "large");
          await page.click("button"); await page.waitForURL("**/order"); console.log("sent", 1);
          return { heading: await page.innerText("h1") };`,
        viewport: { width: 640, height: 240 },
        outputs: ["text", "screenshot", "pdf"],
        ...patient,
      };
      const reply = await paying.post("/browser", request);
      expectResult(reply, {
        error: null,
        success: true,
        charged: true,
        url: `${local.url}/order`,
        title: "Thanks",
        httpStatus: 200,
        text: "Thank you, Zoë\n\nSize: large 日本語 🙂",
        result: { heading: "Thank you, Zoë" },
        console: [{ type: "log", text: "sent 1" }],
        stderr: "",
      });
      await expectCharges(wallet, 5);
      expectFields(await stack.verify(request, reply, "browser"), { launcher, network: true });
      const [png, pdf] = [bytesOf(reply.json.screenshot), bytesOf(reply.json.pdf)];
      assert.deepEqual(sizeOf(png), [640, 240]);
      // A PDF embeds just the fonts that drew its text.
      for (const part of [/^%PDF-/, /LiberationSerif/, /WenQuanYi/]) assert.match(pdf.toString("latin1"), part);
      // A folder, for whoever wants to look at it.
      const keep = process.env.TOLLBOX_TEST_SCREENSHOTS;
      if (keep) writeFileSync(join(keep, `browser-${launcher}.png`), png);
    });

    test("a page reaches a listed host, and no other by a redirect, a subresource or a WebSocket", async () => {
      const script = `return await page.evaluate((hosts) => Promise.all(hosts.flatMap((host) => [
        new Promise((done) => (Object.assign(new Image(), { src: "http://" + host + "/a.png" }).onerror = done)),
        fetch("http://" + host + "/", { mode: "no-cors" }).catch(() => {}),
        new Promise((done) => (new WebSocket("ws://" + host).onclose = done)),
      ])).then((all) => all.length), ${JSON.stringify([remote.host, unlisted.host, unlistedLocal.host])})`;
      const refusal = new RegExp(`${unlisted.host} is not on the operator's list`);
      const upgrades = remote.upgrades;
      expectResult(await visit({ url: remote.url, script }), { error: null, result: 9, stderr: refusal });
      assert.ok(remote.upgrades > upgrades, "a WebSocket to a listed host must get through");
      expectResult(await visit({ url: `${remote.url}/away?to=${unlisted.url}` }), { success: false, error: refusal });
      expectResult(await visit({ url: `localhost:${local.port}/away?to=${unlistedLocal.url}` }), { error: /ERR_CONNECTION_REFUSED/ });
      assert.equal(unlisted.connections + unlistedLocal.connections, 0);
    });

    test("a script that fails or runs out of time still gives the page", async () => {
      const failing = { html: "<p>kept<script>missing()</script>", script: "throw new Error('on purpose')" };
      expectResult(await visit(failing), {
        success: false,
        error: "Error: on purpose",
        text: "kept",
        console: [{ type: "error", text: "Uncaught ReferenceError: missing is not defined" }],
      });
      const waiting = { html: "<p>kept", script: "await page.click('#absent')", timeout_ms: 10_000 };
      expectResult(await visit(waiting), { limitExceeded: "wall_time", error: /in 10000 ms.*#absent/s, text: "kept" });
    });
  });
}

describe("with the image", { skip }, () => {
  test("a script that does not compile is free", async () => {
    await stack.restart({ executor: { launcher: "namespaces", network } });
    const wallet = await stack.wallet();
    const reply = await (await wallet.stockClient(stack.http)).post("/browser", { html: "a", script: "return (" });
    expectResult(reply, { success: false, charged: false, error: /^SyntaxError/ });
    await expectCharges(wallet);
  });

  test("the published example works", async () => {
    const { operations } = JSON.parse((await stack.http.get("/catalog.json")).text) as { operations: { name: string; example: object }[] };
    const example = operations.find(({ name }) => name === "browser")?.example ?? {};
    expectResult(await stack.internal.post("/browser", { ...example, ...patient }), { success: true, text: "Hello", result: "Hello" });
  });

  test("a policy sees the address however it is spelt", async () => {
    expectProblem(await visit({ url: `${local.url}/%61dmin` }), 403, "denied");
  });

  test("MCP shows the screenshot and the PDF, and gRPC gives the same reply", async () => {
    const request = { html: "<p style='height: 2000px; margin: 0'>tall", fullPage: true, outputs: ["html", "screenshot", "pdf"], ...patient };
    const result = await callByMcp(request);
    expectAnswer(result, { success: true, html: /tall/, text: null });
    const [, picture, file] = result.content;
    assert.ok(picture?.type === "image" && file?.type === "resource" && "blob" in file.resource);
    assert.ok(Number(sizeOf(bytesOf(picture.data))[1]) >= 2000);
    assert.match(bytesOf(file.resource.blob).toString("latin1"), /^%PDF-/);
    const url = `${remote.url}/absent#part`;
    expectFields((await callByGrpc({ url, script: `return "🙂".slice(0, 1)`, ...patient })).json, { url, httpStatus: 404, result: "\uFFFD" });
  });
});

test("with no apt-get, the build says to name an OCI image", async () => {
  const path = join(stack.folder, "bin");
  mkdirSync(path);
  for (const name of readdirSync("/usr/bin").filter((name) => name !== "apt-get")) symlinkSync(`/usr/bin/${name}`, join(path, name));
  const variables = [`PATH=${path}`, `TOLLBOX_CACHE=${join(stack.folder, "cache")}`];
  const { exitCode, stderr } = await run("env", [...variables, join(scripts, "build-image"), "browser"]);
  assert.equal(exitCode, 1);
  assert.match(stderr, /no apt-get.*executor\.images\.browser: \{oci:/s);
});

test("an OCI image can take its place, and a browser that does not start costs nothing", async (t) => {
  t.after(forgetImages);
  const broken = tar([
    { path: "opt/bin/node", content: "#!/bin/sh\necho ready; read script; echo no such browser >&2; exit 1\n" },
    { path: "opt/bin/chromium" },
    { path: "opt/modules/playwright-core/index.js" },
  ]);
  const image = new OciImage([await baseLayer("musl"), broken], { Env: ["PATH=/opt/bin:/bin", "NODE_PATH=/opt/modules"] });
  const oci = join(stack.folder, "browser.tar");
  writeFileSync(oci, image.archive());
  await stack.restart({ executor: { image_locks: stack.folder, images: { browser: { oci } } } });
  await waitFor("the image", async () => (await stack.http.get("/images")).text.includes(image.digest));

  const wallet = await stack.wallet();
  expectProblem(await (await wallet.stockClient(stack.http)).post("/browser", { html: "a" }), 503, "unavailable");
  await waitFor("the cause in the log", () => stack.logs()["executor.log"]?.includes("no such browser"));
  await expectCharges(wallet);
});
