// A job with effects starts at most once, and if its result is gone its price goes back. The stack
// has no taps, so that the gateway's sockets lead straight to a service that is frozen.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { cleanAudit, quiet } from "./harness/books.ts";
import {
  atOnce,
  cent,
  expectProblem,
  expectResult,
  orLost,
  retrying,
  Sleeper,
  Stack,
  waitFor,
} from "./harness/index.ts";
import { listen } from "./harness/ports.ts";
import { Session } from "./harness/sessions.ts";

// It answers nothing, so a job that asks it stays at work.
let visits = 0;
const site = createServer(() => void (visits += 1));
const host = await listen(site);
const stack = await Stack.start({
  plain: true,
  config: { local: { first_call: false }, payment: { lease: "3s" }, executor: { network: [host] } },
});
after(async () => {
  site.close().closeAllConnections();
  await stack.close();
});

/** A buyer with a dollar of credit, to which a refund comes at once. */
async function buyer() {
  const paying = stack.http.with(await (await stack.wallet()).sign({ value: 100n * cent }));
  const { json } = await retrying(() => paying.post("/credits", { amount: "1.00" }));
  const client = stack.http.with({ "X-API-Key": String(json.apiKey) });
  return {
    keyed: () => client.with({ "Idempotency-Key": randomUUID() }),
    spentCents: async () => 100 - Math.round(100 * Number((await client.get("/account")).json.balance)),
  };
}

async function expectOneRefund(jobId: unknown) {
  const refunds = async () => (await stack.entries()).filter((entry) => entry.kind === "refund" && entry.jobId === jobId);
  await waitFor("its refund's entry", async () => (await refunds()).length);
  assert.equal((await refunds()).length, 1);
}

test("a command that its executor has forgotten is not run again, and is refunded", async () => {
  const { keyed, spentCents } = await buyer();
  const session = await Session.start(stack, keyed());
  const [paying, sleeper] = [session.as(keyed()), new Sleeper()];
  const command = `echo ran >> log; ${sleeper.command}`;
  const cutOff = orLost(paying.exec(command));
  await waitFor("the command to start", () => sleeper.pids().length);
  await stack.kill("gateway");
  assert.equal(await cutOff, undefined);
  sleeper.wake();
  await waitFor("the command to end", () => !sleeper.pids().length);
  // For ten seconds, the executor keeps an outcome for the gateway that has not collected it.
  await Promise.all([stack.ready(), sleep(10_000)]);
  for (let round = 0; round < 7; round++) {
    for (const reply of await atOnce(10, () => session.as(keyed()).exec("true"))) expectResult(reply);
  }

  const waking = setInterval(() => sleeper.wake(), 50);
  const lost = await retrying(() => paying.exec(command)).finally(() => clearInterval(waking));

  assert.equal((await session.download("log")).toString(), "ran\n");
  expectProblem(lost, 410, "result_lost");
  expectProblem(await paying.exec(command), 410, "result_lost");
  assert.equal(await spentCents(), 5 + 70);
  await expectOneRefund(lost.json.jobId);
});

test("under a frozen ledger, large results have a deadline and no command runs twice", async () => {
  const { keyed, spentCents } = await buyer();
  const session = await Session.start(stack, keyed());
  const large = "yes | head -c 1M; yes | head -c 1M >&2";
  // This widens the window of HTTP/2 beyond what the ledger's socket can hold.
  expectResult(await session.as(keyed()).exec(large));
  const calls = Array.from({ length: 8 }, (_, index) => {
    const paying = session.as(keyed());
    return () => paying.exec(`echo ${index} >> log; ${large}`);
  });

  process.kill(stack.about.pids.ledger, "SIGSTOP");
  let answered = 0;
  const frozen = Promise.all(calls.map((call) => call().finally(() => answered++)));
  await waitFor("every call's answer", () => answered === calls.length).finally(() =>
    process.kill(stack.about.pids.ledger, "SIGCONT"),
  );
  for (const reply of await frozen) expectProblem(reply, 503, /^(result_pending|overloaded)$/);

  let delivered = 0;
  for (const call of calls) {
    const reply = await retrying(call);
    if (reply.status === 200) delivered++;
    else expectProblem(reply, 410, "result_lost");
  }
  const lines = (await session.download("log")).toString().trim().split("\n");
  assert.equal(lines.toSorted().join(""), "01234567");
  assert.equal(await spentCents(), 5 + 1 + delivered);
});

test("a job with a network is not run again after a crash, and is refunded", async () => {
  const { keyed, spentCents } = await buyer();
  const [paying, request] = [keyed(), { command: `curl -s -m 20 http://${host}` }];
  const cutOff = orLost(paying.exec(request));
  await waitFor("its visit", () => visits);
  await stack.kill("gateway");
  await cutOff;
  await stack.ready();

  const lost = await retrying(() => paying.exec(request));

  assert.equal(visits, 1);
  expectProblem(lost, 410, "result_lost");
  assert.equal(await spentCents(), 0);
  await expectOneRefund(lost.json.jobId);
});

test("the open command of a lost session is refunded", async () => {
  const { keyed } = await buyer();
  const [session, sleeper] = [await Session.start(stack, keyed()), new Sleeper()];
  const paying = session.as(keyed());
  const running = paying.exec(sleeper.command);
  await waitFor("the command to start", () => sleeper.pids().length);
  await stack.kill("executor");
  assert.match(String((await running).json.code), /^result_(pending|lost)$/);
  await stack.ready();

  const lost = await retrying(() => paying.exec(sleeper.command));

  expectProblem(lost, 410, "result_lost");
  await expectOneRefund(lost.json.jobId);
  await quiet(stack);
  assert.equal((await cleanAudit(stack)).owedByUs.items.filter(({ subject }) => subject.startsWith("job ")).length, 0);
});
