// The gateway with a certificate of its own, under `tollbox up`.

import assert from "node:assert/strict";
import { randomUUID, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import type { ClientRequest } from "node:http";
import { Agent, request } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { connect } from "node:tls";

import { Client, orLost, output, PausedJob, psql, run, Stack, tollbox, waitFor } from "./harness/index.ts";
import { siteSource } from "./harness/port-visits.ts";
import { freePort } from "./harness/ports.ts";

const folder = mkdtempSync(join(tmpdir(), "tollbox-tls-"));
const [cert_file, key_file] = [join(folder, "tls.crt"), join(folder, "tls.key")];
const issue = () =>
  output("openssl", [
    ..."req -x509 -newkey rsa:2048 -noenc -subj /CN=gateway -addext subjectAltName=IP:127.0.0.1,DNS:*.ports.test".split(" "),
    ...["-out", cert_file, "-keyout", key_file],
  ]);
await issue();
process.env.SSL_CERT_FILE = cert_file;

// Loopback, in a form that the gateway takes for a public address.
const [grpcPort, adminPort] = [await freePort(), await freePort()];
const doors = { grpc_listen: `[::ffff:127.0.0.1]:${grpcPort}`, admin_listen: `[::ffff:127.0.0.1]:${adminPort}` };
const gateway = { tls: { cert_file, key_file }, ports: { domain: "ports.test" }, ...doors };
const stack = await Stack.start({ plain: true, config: { payments: false, local: { first_call: false }, gateway } });
after(() => stack.close().finally(() => rmSync(folder, { recursive: true })));
const port = Number(new URL(stack.about.gatewayUrl).port);

function post(body: object, agent = new Agent({ ca: readFileSync(cert_file) })) {
  const headers = { "X-API-Key": stack.about.internalApiKey, "Idempotency-Key": randomUUID() };
  return request(`${stack.about.gatewayUrl}/exec`, { method: "POST", headers, agent }).end(JSON.stringify(body));
}

function serialAt(door: number, ALPNProtocols: string[]) {
  const socket = connect({ host: "127.0.0.1", port: door, ca: readFileSync(cert_file), ALPNProtocols });
  const serial = () => socket.getPeerX509Certificate()?.serialNumber;
  return once(socket, "secureConnect").then(serial, () => undefined).finally(() => socket.destroy());
}

test("large requests and replies go over one TLS connection, and plain text gets nothing", async () => {
  const agent = new Agent({ ca: readFileSync(cert_file), keepAlive: true });
  for (const reused of [false, true]) {
    const call = post({ command: "yes | head -c 900000", padding: "a".repeat(900_000) }, agent);
    const [reply] = await once(call, "response");
    assert.equal(JSON.parse(await text(reply)).stdout, "y\n".repeat(450_000));
    assert.equal(call.reusedSocket, reused);
  }
  agent.destroy();
  assert.equal(await orLost(new Client(`http://127.0.0.1:${port}`).get("/healthz")), undefined);
});

test("a hang-up is noticed through TLS", async () => {
  const job = new PausedJob();
  const call = post(job.request).on("error", () => undefined);
  await job.running();
  call.destroy();
  const gone = () => psql(stack.about.databaseUrl, "SELECT 1 FROM payment.jobs WHERE caller_gone");
  await job.finish(waitFor("payment-svc to hear of it", gone).then(() => waitFor("the job to end", async () => (await stack.metric("gateway", "tollbox_gateway_calls_in_flight")) === 0)));
});

test("the gRPC and admin doors have the certificate too", async () => {
  const key = ["-H", `x-api-key: ${stack.about.internalApiKey}`];
  const method = "tollbox.gateway.v1.GatewayService/GetCheckpoint";
  assert.match(await output("grpcurl", ["-cacert", cert_file, ...key, `127.0.0.1:${grpcPort}`, method]), /checkpoint/);
  const keyFile = join(stack.dataFolder, "keys/admin.key");
  const list = (address: string) => run(tollbox, ["keys", "list", "--admin", address, "--admin-key-file", keyFile]);
  assert.match((await list(`https://127.0.0.1:${adminPort}`)).stdout, /internal/);
  assert.notEqual((await list(`127.0.0.1:${adminPort}`)).exitCode, 0);
});

test("a session's port is served under a wildcard certificate", async () => {
  const answer = async (asking: ClientRequest) => text((await once(asking, "response"))[0]);
  const ca = readFileSync(cert_file);
  const headers: Record<string, string> = { "X-API-Key": stack.about.internalApiKey };
  const call = async (path: string, body: object) =>
    JSON.parse(await answer(request(stack.about.gatewayUrl + path, { method: "POST", headers, ca }).end(JSON.stringify(body))));
  const { sessionId, sessionToken } = await call("/sessions", {});
  headers["X-Session-Token"] = sessionToken;
  await call(`/sessions/${sessionId}/exec`, { command: 'node -e "$SITE"', env: { SITE: siteSource }, background: true });
  const { url } = await call(`/sessions/${sessionId}/ports`, { port: 8000 });
  assert.match(url, /^https:\/\/[\w-]+\.ports\.test:/);

  // In place of the wildcard's DNS record.
  const lookup = (_name, _options, found) => found(null, [{ address: "127.0.0.1", family: 4 }]);
  await waitFor("its page", async () => (await answer(request(url, { ca, lookup }).end())).includes("<title>Inside"));
});

test("a renewed certificate is served at every door with no restart", async () => {
  await issue();
  const { serialNumber, validToDate } = new X509Certificate(readFileSync(cert_file));
  for (const [door, protocol] of [[port, "http/1.1"], [grpcPort, "h2"], [adminPort, "h2"]] as const) {
    await waitFor(`port ${door} to serve it`, async () => (await serialAt(door, [protocol])) === serialNumber);
  }
  const expiry = 'tollbox_tls_certificate_expiry_timestamp_seconds{use="public"}';
  await waitFor("the gauge", async () => (await stack.metric("gateway", expiry)) === validToDate.getTime() / 1000);
});
