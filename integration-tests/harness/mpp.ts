import assert from "node:assert/strict";

import { Challenge, type Method } from "mppx";
import { evm, Mppx } from "mppx/client";
import type { Account } from "viem";

import { expectProblem } from "./expect.ts";
import type { Client, Fetch, HeaderMap, Reply } from "./http.ts";

/** One of mppx's ways to pay. */
export interface Payer {
  name: string;
  createCredential(options: { challenge: Challenge.Challenge }): Promise<string>;
}

export const byEvm = (account: Account): Payer =>
  evm.charge({ account, authorization: { name: "USDC", version: "2" } });

/** Pays through the unmodified mppx, which answers a fresh challenge for every call. */
export function mppx(client: Client, payer: Payer): Client {
  const methods = [payer as Method.AnyClient];
  const wrap = (fetch: Fetch) => Mppx.create({ methods, polyfill: false, fetch }).fetch;
  return client.through(wrap);
}

export function challengesOf({ headers }: Reply): Challenge.Challenge[] {
  return Challenge.fromHeadersList(headers);
}

/** Has mppx answer its challenge in a 402, for `client.with(credential)`. */
export async function answer(quote: Reply, payer: Payer): Promise<HeaderMap> {
  const challenge = challengesOf(quote).find(({ method }) => method === payer.name);
  assert.ok(challenge, `${payer.name} is not offered`);
  const credential = await payer.createCredential({ challenge });
  return { [challenge.header ?? "Authorization"]: credential };
}

/** A 402 with that problem type, and fresh challenges. */
export function expectMppProblem(reply: Reply, type: string): void {
  expectProblem(reply, 402, /^payment_/);
  assert.equal(reply.json.type, `https://paymentauth.org/problems/${type}`, reply.text);
  assert.ok(challengesOf(reply).length > 0);
  assert.equal(reply.headers.get("payment-receipt"), null);
}
