// Points E2B's SDKs at a stack, and sends by hand what only their Python sends.

import assert from "node:assert/strict";
import { afterEach, beforeEach } from "node:test";

import { Sandbox } from "e2b";

import type { Client, HeaderMap } from "./http.ts";
import type { Stack } from "./stack.ts";

/** Gives each test the three variables, and kills the sandboxes of its key afterwards. */
export function useE2b(stack: Stack): void {
  // Each of their defaults is a public host.
  Object.assign(process.env, { E2B_DOMAIN: "localhost", E2B_VOLUME_API_URL: "http://127.0.0.1:9" });
  delete process.env.E2B_DEBUG;
  beforeEach(() => void Object.assign(process.env, stack.about.e2b));
  afterEach(async () => {
    for (const { sandboxId } of await Sandbox.list().nextItems()) await Sandbox.kill(sandboxId);
  });
}

export interface Credit {
  apiKey: string;
  client: Client;
  spentCents(): Promise<number>;
}

/** Buys credit, and makes its key the SDKs' for the rest of the test. */
export async function useCredit(stack: Stack, cents: number): Promise<Credit> {
  const wallet = await stack.wallet(cents);
  const bought = await (await wallet.stockClient(stack.http)).post("/credits", { amount: cents / 100 });
  assert.equal(bought.status, 200, bought.text);
  const apiKey = String(bought.json.apiKey);
  process.env.E2B_API_KEY = apiKey.replace("tb_", "e2b_");
  const client = stack.http.with({ "X-API-Key": apiKey });
  return { apiKey, client, spentCents: async () => Math.round(100 * Number((await client.get("/account")).json.spent)) };
}

/** What the SDKs send with a command or a file. */
export function headersOf(sandbox: Sandbox): HeaderMap {
  const { envdAccessToken } = sandbox as unknown as { envdAccessToken: string };
  return { "E2b-Sandbox-Id": sandbox.sandboxId, "X-Access-Token": envdAccessToken };
}

/** Makes a streaming Connect call, and gives all the messages of its reply. */
export async function callStream(stack: Stack, path: string, headers: HeaderMap, message: object): Promise<unknown[]> {
  const body = Buffer.concat([Buffer.alloc(5), Buffer.from(JSON.stringify(message))]);
  body.writeUInt32BE(body.length - 5, 1);
  const init = { method: "POST", headers: { "Content-Type": "application/connect+json", ...headers }, body };
  let rest = Buffer.from(await (await fetch(stack.about.gatewayUrl + path, init)).arrayBuffer());
  const messages: unknown[] = [];
  while (rest.length > 0) {
    const end = 5 + rest.readUInt32BE(1);
    messages.push(JSON.parse(rest.subarray(5, end).toString()));
    rest = rest.subarray(end);
  }
  return messages;
}
