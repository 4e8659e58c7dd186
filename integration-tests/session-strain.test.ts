// Sessions under retries and floods, and their tokens where they do not belong.

import assert from "node:assert/strict";
import { test } from "node:test";

import { quiet, sql } from "./harness/books.ts";
import { type Client, expectCharges, expectProblem, expectResult, retrying, useStack } from "./harness/index.ts";
import { Session } from "./harness/sessions.ts";

const stack = await useStack();
const session = await Session.start(stack, stack.internal);

test("a retry gets the result of a command that changed its files and removed its folder", async () => {
  const wallet = await stack.wallet();
  const paying = session.as(stack.http.with(await wallet.sign()));
  expectResult(await session.exec("mkdir scratch"));
  const request = {
    command: "echo after > ../note; cd ..; rmdir scratch; echo done",
    cwd: "/workspace/scratch",
    files: [{ path: "note", content: "before" }],
  };
  const lost = ["StartCommand", "ReadCommand"].map((method) => stack.taps.executor.drop("after", method));
  expectProblem(await paying.exec(request), 503, "result_pending");
  for (const trap of lost) trap.lift();

  expectResult(await retrying(() => paying.exec(request)), { stdout: "done\n" });
  assert.equal((await session.download("note")).toString(), "after\n");
  await expectCharges(wallet, 1);
});

test("a command makes only the calls that its terms need", async () => {
  const { iam, payment, executor, ledger } = stack.taps;
  const callsOf = async (client: Client) => {
    await quiet(stack);
    await stack.reset();
    expectResult(await session.as(client).exec("true"));
    await quiet(stack);
    const periodic = /Patrol|Renew|Report|Settlement|Events|^(Check|Watch)$/;
    return [iam, payment, executor, ledger].flatMap((tap) => tap.forwarded).filter((name) => !periodic.test(name));
  };
  const [finding, running] = [["FindSession", "Authorize", "NoteChange"], ["ReserveSession", "StartCommand", "AppendJob"]];
  const paying = ["Hold", "Capture", "MarkStarted", "Capture", "Release"];
  assert.deepEqual(await callsOf(stack.internal), ["Authenticate", ...finding, ...running]);
  const wallet = await stack.wallet();
  assert.deepEqual(await callsOf(stack.http.with(await wallet.sign())), [...finding, ...paying, ...running]);
});

test("a token that is sent along with any job is not stored", async () => {
  const stray = { session_token: session.token, sessionToken: session.token };
  expectResult(await stack.internal.exec({ command: "true", ...stray }));
  expectResult(await session.exec({ command: "true", ...stray }));
  const stored = await sql(stack, "SELECT convert_from(request, 'UTF8') FROM ledger.results");
  assert.equal(stored.match(/"session_token":"\[redacted\]"/g)?.length, 2);
  assert.doesNotMatch(stored, /tbs_/);
});
