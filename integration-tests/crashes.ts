// Kills each service at the telling moments of a call. Two callers are caught by every crash: one
// retries with the same header, and the other is a stock client, which signs afresh.

import assert from "node:assert/strict";
import { test } from "node:test";

import { sql } from "./harness/books.ts";
import {
  atOnce,
  expectCharges,
  expectProblem,
  expectResult,
  orLost,
  PausedJob,
  randomJob,
  retrying,
  settlementOf,
  useStack,
  waitFor,
} from "./harness/index.ts";

const send = "eth_sendRawTransaction";

// The victim, and the moment: mid-run, or on one side of a call to the tapped part.
const crashes = [
  ["gateway", "after", "payment", "Hold"],
  ["gateway", "mid-run"],
  ["gateway", "after", "ledger", "AppendJob"],
  ["gateway", "before", "chain", send],
  ["gateway", "after", "payment", "Capture"],
  ["payment", "after", "payment", "Hold"],
  ["payment", "mid-run"],
  ["payment", "before", "chain", send],
  ["payment", "after", "chain", send],
  ["payment", "after", "payment", "Capture"],
  ["iam", "before", "iam", "Authorize"],
  ["iam", "after", "iam", "Authorize"],
  ["executor", "before", "executor", "RunJob"],
  ["executor", "mid-run"],
  ["executor", "after", "executor", "RunJob"],
  ["ledger", "before", "ledger", "AppendJob"],
  ["ledger", "after", "ledger", "AppendJob"],
];

/** Sends both calls, and kills the victim once both have reached the moment. */
async function crashDuring(stack, job, callers, [victim, moment, part, method]) {
  const trap = part && stack.taps[part].hold(moment, method);
  const calls = Promise.all(callers.map((caller) => orLost(caller.exec(job.request))));
  if (!trap) {
    await job.running(2);
  } else if (part === "chain") {
    // One transaction is sent at a time, so the other payment may be in it or behind it.
    await trap.reached(1);
    // A capture begins with its commit, not with its call.
    const begun = "SELECT count(*) FROM payment.payments WHERE state IN ('queued', 'sent')";
    await waitFor("both captures", async () => (await sql(stack, begun)) === "2");
  } else {
    await trap.reached(2);
  }
  await stack.kill(victim);
  // What the victim was sending or receiving dies with it. Other calls go on.
  trap?.lift(part === "chain" && victim === "gateway" ? "pass" : "drop");
  return job.finish(calls);
}

export async function testCrashes({ capture_first }) {
  const config = { gateway: { capture_first }, payment: { lease: "2s" } };
  const stack = await useStack({ config });
  const sales = [];

  for (const crash of crashes) {
    const [victim, moment, , method] = crash;
    const when = method ? `${moment} ${method}` : moment;
    test(`${victim} killed ${when}, capture_first ${capture_first}: one charge`, async () => {
      const wallets = await atOnce(2, () => stack.wallet());
      const sameHeader = stack.http.with(await wallets[0].sign());
      const callers = [sameHeader, await wallets[1].stockClient(stack.http)];
      const job = method ? { request: randomJob(), finish: (work) => work } : new PausedJob();

      const interrupted = await crashDuring(stack, job, callers, crash);
      const replies = await job.finish(
        atOnce(2, async (index) => {
          const first = interrupted[index];
          if (first?.status === 200) return first;
          if (first) await expectHonestError(first, wallets[index]);
          return retrying(() => callers[index].exec(job.request));
        }),
      );

      for (const [index, reply] of replies.entries()) {
        expectResult(reply, { charged: true, success: true });
        await stack.verify(job.request, reply);
        await expectCharges(wallets[index], 1);
        sales.push(reply);
      }
      const resultWasStored = moment === "after" && method === "AppendJob";
      const wasCapturing = method === send || method === "Capture";
      if (wasCapturing || (resultWasStored && capture_first)) assert.equal(stack.runs, 2);
    });
  }

  test(`the books balance after all those crashes, capture_first ${capture_first}`, async () => {
    // One more sale, after a fresh start, so that whatever was left to recover has had its turn.
    await stack.restart();
    const last = await (await (await stack.wallet()).stockClient(stack.http)).exec(randomJob());
    sales.push(last);
    for (const reply of sales) await settlementOf(stack, reply);

    const settlements = (await stack.entries()).filter(({ kind }) => kind === "settlement");
    const charges = await stack.chain.charges();
    assert.deepEqual(
      settlements.flatMap(({ jobIds }) => jobIds).toSorted(),
      sales.map(({ json }) => json.jobId).toSorted(),
    );
    assert.deepEqual(
      settlements.map(({ reference }) => reference).toSorted(),
      charges.map(({ transaction }) => transaction).toSorted(),
    );
  });
}

/** An error that follows a charge must say so, and name the job. */
async function expectHonestError(reply, wallet) {
  expectProblem(reply, 503, /^(unavailable|settlement_unknown|paid_not_run)$/);
  if (reply.json.code === "unavailable") await expectCharges(wallet);
  else assert.ok(reply.json.jobId);
}
