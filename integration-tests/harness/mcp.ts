import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after } from "node:test";

import * as v2 from "@modelcontextprotocol/client";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";

import { expectFields } from "./expect.ts";
import { Client, type Fetch, orLost } from "./http.ts";
import { freePort } from "./ports.ts";
import { commandLine } from "./programs.ts";
import type { Stack } from "./stack.ts";
import { defaultsIn } from "./supervisor.ts";
import { waitFor } from "./wait.ts";

type Json = Record<string, unknown>;

export const clientInfo = { name: "tollbox-tests", version: "1" };

export interface Dial {
  key?: string;
  path?: string;
  /** Stands in for fetch, such as to send a request elsewhere. */
  fetch?: Fetch;
}

function optionsOf(stack: Stack, { key, path = "/mcp", fetch = stack.secrets.fetch }: Dial) {
  const headers: Record<string, string> = key ? { Authorization: `Bearer ${key}` } : {};
  return [new URL(stack.about.gatewayUrl + path), { requestInit: { headers }, fetch }] as const;
}

/** The official client of the 2025 revisions. It has listed the tools, so it checks each result. */
export async function connect2025(stack: Stack, dial: Dial = {}): Promise<ClientV1> {
  const client = new ClientV1(clientInfo);
  await client.connect(new StreamableHTTPClientTransport(...optionsOf(stack, dial)));
  await client.listTools();
  return client;
}

/** The same for 2026-07-28. */
export async function connect2026(stack: Stack, dial: Dial = {}): Promise<v2.Client> {
  const client = new v2.Client(clientInfo, { versionNegotiation: { mode: "auto" } });
  await client.connect(new v2.StreamableHTTPClientTransport(...optionsOf(stack, dial)));
  await client.listTools();
  return client;
}

/** A success with these fields, whose first block repeats them. Returns them all. */
export function expectAnswer(result: CallToolResult, fields: object = {}, isError = false): Json {
  const [first] = result.content;
  assert.ok(first?.type === "text");
  assert.equal(result.isError, isError, first.text.slice(0, 600));
  assert.deepEqual(JSON.parse(first.text), result.structuredContent);
  expectFields(result.structuredContent ?? {}, fields);
  return result.structuredContent ?? {};
}

/** A refusal that holds no result. */
export function expectRefusal(result: CallToolResult, code: string, detail = /\w/): Json {
  const fields = expectAnswer(result, { code, detail }, true);
  assert.ok(!("proofSalt" in fields));
  return fields;
}

/** The text of the blocks after the first. */
export const remarksOf = ({ content }: CallToolResult): string =>
  content.flatMap((block, index) => (index > 0 && block.type === "text" ? [block.text] : [])).join("\n");

/** Has @x402/core answer the offer in a result, and gives the `_meta` to call again with. */
export async function payByX402(stack: Stack, account: unknown, offer: CallToolResult) {
  const { x402Client } = await import("@x402/core/client");
  const { ExactEvmScheme } = await import("@x402/evm/exact/client");
  const scheme = new ExactEvmScheme(account as ConstructorParameters<typeof ExactEvmScheme>[0]);
  const payer = new x402Client().register("eip155:*", scheme);
  const required = expectRefusal(offer, "payment_required");
  const payment = await payer.createPaymentPayload(
    required as Parameters<typeof payer.createPaymentPayload>[0],
  );
  stack.secrets.add(String(payment.payload.signature));
  return { "x402/payment": payment };
}

/** Starts another gateway on the stack's services, until the test ends, and gives its URL. It lacks the defaults in `without`. */
export async function anotherGateway(stack: Stack, settings: Json = {}, without: string[] = []): Promise<string> {
  const [program = "", ...flags] = commandLine(String(await stack.pidOf("gateway"))).split("\0");
  const gateway: Record<string, string> = {};
  for (const key of ["listen", "grpc_listen", "admin_listen", "metrics_listen"]) {
    gateway[key] = `127.0.0.1:${await freePort()}`;
  }
  const name = `gateway-${gateway.listen}`;
  const defaults = defaultsIn(stack.dataFolder);
  for (const key of without) delete defaults.gateway[key];
  flags[flags.findIndex((flag) => flag.endsWith("/defaults.yaml"))] = stack.file(`${name}-defaults.json`, defaults);
  const config = stack.file(`${name}.json`, { gateway: { ...gateway, pause_sessions_on_stop: false, ...settings } });
  const child = spawn(program, [...flags.slice(0, -1), "--config", config], { stdio: "ignore" });
  const ended = once(child, "close");
  after(() => child.kill("SIGTERM") && ended);
  const url = `http://${gateway.listen}`;
  const isReady = async () => (await orLost(new Client(url).get("/readyz")))?.status === 200;
  await waitFor("another gateway", isReady);
  return url;
}

/** A fetch that sends each request to the next of these gateways. */
export function inTurns(urls: string[]): Fetch {
  let turn = 0;
  return (_, init) => fetch(`${urls[turn++ % urls.length]}/mcp`, init);
}
