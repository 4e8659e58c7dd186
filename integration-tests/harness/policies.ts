import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import type { Client, Reply } from "./http.ts";
import { type Entry, proveEntry } from "./receipts.ts";
import type { Stack } from "./stack.ts";
import { waitFor } from "./wait.ts";

type Json = Record<string, unknown>;

/** The path of a file in the checkout. */
export const inCheckout = (path: string) => join(import.meta.dirname, "../..", path);
export const readFromCheckout = (path: string) => readFileSync(inCheckout(path), "utf8");

/** Edits a file that iam-svc watches, and waits until it has loaded or refused the edit. */
export async function reloading(stack: Stack, edit: () => unknown, result = "loaded") {
  const reloads = () => stack.metric("iam", `tollbox_iam_reloads_total{result="${result}"}`);
  const before = await reloads();
  edit();
  await waitFor(`the edit to be ${result}`, async () => (await reloads()) > before);
}

/** Runs a `tollbox` command that must succeed, and returns its JSON. */
export async function administer(stack: Stack, ...args: string[]): Promise<Json> {
  const { exitCode, stdout, stderr } = await stack.cli(...args, "--json");
  assert.equal(exitCode, 0, stderr);
  return JSON.parse(stdout) as Json;
}

/** Makes a key that pays nothing. */
export async function createKey(stack: Stack, grant: string, ...flags: string[]) {
  const made = await administer(stack, "keys", "create", grant, "--billing", "internal", ...flags);
  const key = String(made.apiKey);
  const client: Client = stack.http.with({ "X-API-Key": key });
  return { id: String(made.id), key, client };
}

/** The proven entry of a job or a refusal. */
export function entryOf(stack: Stack, reply: Reply): Promise<Entry> {
  return proveEntry(stack.internal, stack.about.logKey, String(reply.json.proofHash));
}

/** Waits, if need be, until the window that holds the present has this many seconds left. */
export async function withTimeLeft(windowSeconds: number, leftSeconds: number): Promise<void> {
  const used = () => (Date.now() / 1000) % windowSeconds;
  await waitFor("a new window", () => used() < windowSeconds - leftSeconds);
}
