// http_get against servers that this file starts on loopback. Nothing is sent anywhere else.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";

import {
  expectCharges,
  expectFields,
  expectNothingHappened,
  expectProblem,
  expectResult,
  psql,
  useStack,
} from "./harness/index.ts";
import { createKey } from "./harness/policies.ts";

const folder = mkdtempSync(join(tmpdir(), "tollbox-tls-"));
const [keyFile, certFile] = [join(folder, "key.pem"), join(folder, "cert.pem")];
const selfSigned = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext";
const names = "subjectAltName=DNS:localhost";
const flags = [...selfSigned.split(" "), names, "-keyout", keyFile, "-out", certFile];
execFileSync("openssl", flags, { stdio: "ignore" });
after(() => rmSync(folder, { recursive: true }));

const pages = {
  "/": (reply) => reply.writeHead(404, ["X-A", "1", "x-a", "2"]).end("héllo"),
  "/to": (reply, query) => reply.writeHead(302, { Location: query.get("url") }).end(),
  "/loop": (reply) => reply.writeHead(307, { Location: "/loop" }).end(),
  "/latin": (reply) =>
    reply.setHeader("Content-Type", "text/plain; charset=ISO-8859-1").end(Buffer.of(0xe9, 0x80)),
  "/binary": (reply) => reply.end(Buffer.of(0x89, 0x50, 0xff)),
  "/packed": (reply) => reply.setHeader("Content-Encoding", "gzip").end(gzipSync("€".repeat(3e6))),
  "/cut": (reply) => reply.setHeader("Content-Length", 9).write("a", () => reply.destroy()),
};

async function serve(server) {
  const site = { requests: [], connections: 0 };
  server.on("connection", () => site.connections++);
  server.on("request", ({ url, headers }, reply) => {
    site.requests.push(headers);
    const { pathname, searchParams } = new URL(url, "http://site");
    pages[pathname](reply, searchParams);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  after(() => server.close());
  site.port = server.address().port;
  site.url = `http://127.0.0.1:${site.port}`;
  return site;
}

const [site, other, forbidden] = await Promise.all([1, 2, 3].map(() => serve(http.createServer())));
const tls = { key: readFileSync(keyFile), cert: readFileSync(certFile) };
const secure = await serve(https.createServer(tls));
const allow = [site, other, secure].map(({ port }) => `127.0.0.1:${port}`);
const stack = await useStack({ config: { executor: { http_get: { allow, ca_file: certFile } } } });

const call = (url, headers, dryRun = false) => ({
  tool: { name: "http_get", args: { url, headers } },
  dryRun,
});

async function get(url, headers) {
  const reply = await stack.internal.post("/exec/tool", call(url, headers));
  expectResult(reply);
  return reply.json.result;
}

test("a dry run sends nothing, and its receipt says so", async () => {
  const request = call(site.url, undefined, true);
  const reply = await stack.internal.post("/exec/tool", request);
  expectResult(reply, { result: { output: `Simulated GET ${site.url}`, exitCode: 0 } });
  expectFields(await stack.verify(request, reply, "http_get"), { network: false });
  assert.equal(stack.taps.executor.count("ReserveSandbox"), 0);
  assert.equal(site.connections, 0);
});

test("a real one is paid for first, and its headers are not stored", async () => {
  const wallet = await stack.wallet();
  const request = call(site.url, { Authorization: "Bearer hush-hush" });
  const running = stack.taps.executor.hold("before", "RunJob");
  const pending = (await wallet.stockClient(stack.http)).post("/exec/tool", request);
  await running.reached();
  await expectCharges(wallet, 5);
  running.lift();

  const reply = await pending;
  expectResult(reply, { status: "completed", charged: true });
  expectFields(reply.json.result.output, { status: 404, body: "héllo", truncated: false });
  assert.equal(reply.json.result.output.headers["x-a"], "1, 2");
  assert.equal(site.requests.at(-1).authorization, "Bearer hush-hush");
  expectFields(await stack.verify(request, reply, "http_get"), { network: true });
  const query = "SELECT convert_from(request, 'UTF8') FROM ledger.results";
  const stored = await psql(stack.about.databaseUrl, query);
  assert.match(stored, /"Authorization":"\[redacted\]"/);
  assert.doesNotMatch(stored, /hush/);
});

test("a request that could never be sent costs nothing", async () => {
  const wallet = await stack.wallet();
  const client = await wallet.stockClient(stack.http);
  for (const [request, detail] of [
    [call(forbidden.url), /not a public host/],
    [call(`http://0x7f.1:${forbidden.port}`), /plain IPv4/],
    [call(site.url.replace("http", "ftp")), /tool\.args\.url must start with http/],
    [call(site.url, { A: "1\r\nB: 2" }), /line break/],
    [call(site.url, { Host: "b" }), /must not set Host/],
  ]) {
    expectProblem(await client.post("/exec/tool", request), 400, "invalid_request", detail);
  }
  await expectNothingHappened(stack, wallet);
  const dry = await stack.internal.post("/exec/simulate", call(forbidden.url));
  expectProblem(dry, 400, "invalid_request", /not a public host/);
});

test("no spelling of a URL gets past a rule", async () => {
  const rule = { path: "args.url", op: "eq", value: `${site.url}/latin` };
  const policy = { version: "1", default: "allow", tools: { http_get: { deny_if: [rule] } } };
  const file = stack.file("urls.json", JSON.stringify(policy));
  const { client } = await createKey(stack, "reader", "--policy", file);
  for (const path of ["/latin", "/a/../%6catin#top"]) {
    const url = site.url.toUpperCase() + path;
    expectProblem(await client.post("/exec/tool", call(url)), 403, "denied");
  }
  expectResult(await client.post("/exec/tool", call(site.url)), { status: "completed" });
});

test("a key with no network fetches nothing", async () => {
  const { client } = await createKey(stack, "offline", "--network", "off");
  const before = site.connections;
  expectProblem(await client.post("/exec/tool", call(site.url)), 403, "denied", /no network/);
  expectResult(await client.post("/exec/tool", call(site.url, {}, true)), { status: "completed" });
  assert.equal(site.connections, before);
});

test("the guard judges a name by its address, and each redirect anew", async () => {
  for (const url of [`http://localhost:${forbidden.port}`, `${site.url}/to?url=${forbidden.url}`]) {
    expectFields(await get(url), { exitCode: 1, error: /not a public host/ });
  }
  assert.equal(forbidden.connections, 0);
  expectFields(await get(`${site.url}/to?url=ftp://${allow[0]}`), { error: /redirect's URL/ });
  expectFields(await get(`${site.url}/loop`), { error: /over 5 redirects/ });
});

test("headers follow a redirect only within their origin", async () => {
  await get(`${site.url}/to?url=/`, { "X-Key": 7 });
  assert.equal(site.requests.at(-1)["x-key"], "7");
  const { output } = await get(`${site.url}/to?url=${other.url}/`, { "X-Key": 7 });
  assert.equal(output.url, `${other.url}/`);
  assert.equal(other.requests.at(-1)["x-key"], undefined);
});

test("TLS checks the name in the URL", async () => {
  expectFields((await get(`https://localhost:${secure.port}`)).output, { body: "héllo" });
  expectFields(await get(`https://127.0.0.1:${secure.port}`), { error: /certificate/ });
});

test("a body is decoded, and cut between characters at 1 MiB", async () => {
  const page = async (path) => (await get(site.url + path)).output;
  expectFields(await page("/latin"), { body: "é€", bodyEncoding: "text" });
  expectFields(await page("/binary"), { body: "iVD/", bodyEncoding: "base64" });
  const { body, truncated } = await page("/packed");
  assert.ok(truncated && body === "€".repeat(Math.floor(2 ** 20 / 3)));
  expectFields(await get(`${site.url}/cut`), { error: /partial/ });
});
