// A command given to one gateway stops the jobs of the other, on whichever executor they run.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { useCluster } from "./harness/cluster.ts";
import { expectCharges, expectProblem, expectResult, PausedJob, randomJob, run, tollbox, waitFor } from "./harness/index.ts";

const cluster = await useCluster();
const keyFile = join(cluster.folder, "admin.key");
writeFileSync(keyFile, cluster.about.adminApiKey);

async function administer(gateway: 0 | 1, ...command: string[]) {
  const address = String(cluster.pair("gateway")[gateway].settings.admin_listen);
  const { exitCode, stderr } = await run(tollbox, [...command, "--admin", address, "--admin-key-file", keyFile]);
  assert.equal(exitCode, 0, stderr);
}

// The second gateway captures first, and so learns a job's executor in another way.
for (const [told, other] of [[0, 1], [1, 0]] as const) {
  test(`a block and a pause at gateway ${told} hold at gateway ${other}`, async (t) => {
    const wallet = await cluster.wallet();
    const client = await wallet.stockClient(cluster.gateway(other));
    const replies = [];
    for (const job of [new PausedJob(), new PausedJob(), new PausedJob()]) {
      replies.push(client.exec(job.request));
      await job.running();
    }
    const blocked = performance.now();
    await administer(told, "block", wallet.address);
    for (const reply of await Promise.all(replies)) expectResult(reply, { exitCode: 137, charged: true });
    t.diagnostic(`the jobs had answered ${Math.round(performance.now() - blocked)} ms after the command began`);
    expectProblem(await client.exec(randomJob()), 403, "payer_blocked");
    await administer(told, "unblock", wallet.address);

    await administer(told, "pause", "exec");
    expectProblem(await client.exec(randomJob()), 503, "paused");
    const quote = async () => (await cluster.gateway(other).post("/exec", {})).status;
    await waitFor("the offers to stop", async () => (await quote()) === 503);
    await administer(told, "resume", "exec");
    await waitFor("the offers to return", async () => (await quote()) === 402);
    await expectCharges(wallet, 1, 1, 1);
  });
}
