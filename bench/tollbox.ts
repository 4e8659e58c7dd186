import assert from "node:assert/strict";

import { type Config, mergeConfigs } from "../integration-tests/harness/config.ts";
import { SmartAccount } from "../integration-tests/harness/smart-account.ts";
import { Stack } from "../integration-tests/harness/stack.ts";
import { cent } from "../integration-tests/harness/x402.ts";
import type { Defer } from "./cleanup.ts";

const refusing = (path: string) => ({
  deny_if: [{ conditions: [{ path, op: "regex", value: String.raw`\bforbidden\b` }] }],
});

/** Refuses what it does not list, and reads the arguments of each measured call. */
const basePolicy = {
  version: "1",
  default: "deny",
  tools: {
    credits: {},
    hash_generate: refusing("args.input"),
    exec: refusing("args.command"),
    sandbox_exec: refusing("args.command"),
    tool_compute_sandbox: refusing("args.python_code"),
    "sandbox.run": refusing("args.code"),
  },
};

/** The same, and counts what each caller spends in a day. */
export const policyWithLimit = (dollars: number): object => ({
  ...basePolicy,
  all_tools: { limits: [{ counter: "spend", window: "day", max: dollars, increment_from: "price" }] },
});

/** What differs from the defaults in every row. docs/performance.md says why. */
const baseConfig = {
  local: { first_call: false },
  payment: { allowances: { max_debt: "50" } },
};

export const underGvisor = { executor: { launcher: "gvisor" } };

/**
 * Starts `tollbox up` on a new chain and a new database. Its end fails if a service died meanwhile,
 * or does not stop cleanly.
 */
export async function startStack(defer: Defer, config: Config = {}, policy: object = basePolicy): Promise<Stack> {
  const stack = await Stack.start({ plain: true, config: mergeConfigs(baseConfig, config), policy });
  defer((failed) => stack.close({ keepFiles: failed }));
  return stack;
}

/** The header that has an API key. */
export type Key = Record<"X-API-Key", string>;

export const internalKey = (stack: Stack): Key => ({ "X-API-Key": stack.about.internalApiKey });

/** A key that draws on a new smart account. */
export async function grantAllowance(stack: Stack): Promise<Key> {
  const dailyCents = 100_000_000;
  const wallet = await SmartAccount.deploy(stack, dailyCents);
  const reply = await stack.http.post("/allowances", await wallet.application(await wallet.delegate(dailyCents)));
  assert.equal(reply.status, 200, reply.text);
  return { "X-API-Key": String(reply.json.apiKey) };
}

/** A key with the most credit that one purchase buys. */
export async function buyCredit(stack: Stack): Promise<Key> {
  const cents = 1_000_000;
  const payment = await (await stack.wallet(cents)).sign({ value: BigInt(cents) * cent });
  const reply = await stack.http.with(payment).post("/credits", { amount: cents / 100 });
  assert.equal(reply.status, 200, reply.text);
  return { "X-API-Key": String(reply.json.apiKey) };
}
