// Two-second blocks, with Base's flashblocks and its L1 data fee, behind a proxy that drops, delays,
// throttles and has passing errors.
// TOLLBOX_TEST_LONG makes it 300 calls.

import assert from "node:assert/strict";
import { test } from "node:test";

import { parseEther } from "viem";

import { cleanAudit, expectAuditToCatch, quiet } from "./harness/books.ts";
import { behindProxy, chargingForData, FaultyNode, flaky, flashblocks, layered } from "./harness/faulty-node.ts";
import {
  atOnce,
  cent,
  expectFields,
  expectResult,
  randomJob,
  retrying,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { freePort } from "./harness/ports.ts";

const [payers, callsEach] = process.env.TOLLBOX_TEST_LONG ? [20, 15] : [12, 2];
const calls = payers * callsEach;
const dataFee = parseEther("0.000001");

const port = await freePort();
const node = new FaultyNode(`http://127.0.0.1:${port}`);
const stack = await useStack({
  config: { local: { rpc_port: port }, payment: { rpc_url: await node.start() } },
});

test(`${calls} paid calls end with a clean audit, which an edited row fails`, async (context) => {
  const wallets = await atOnce(payers, () => stack.wallet());
  const { gasAddress } = stack.about;
  const read = async (method) => BigInt((await node.ask({ method, params: [gasAddress, "latest"] })).result);
  const [weiBefore, nonceBefore] = [await read("eth_getBalance"), await read("eth_getTransactionCount")];
  await node.ask({ method: "evm_mine", params: [] });
  await node.ask({ method: "evm_setIntervalMining", params: [2] });
  node.reset();
  node.conduct = layered(flaky(42), behindProxy(4242), chargingForData(dataFee), flashblocks(424_242));
  let tries = 0;

  const paying = wallets.map(async (wallet) => {
    const client = await wallet.stockClient(stack.http);
    for (let call = 0; call < callsEach; call++) {
      const request = randomJob();
      const send = () => client.exec(request).finally(() => tries++);
      expectResult(await retrying(send), { charged: true });
    }
  });
  await Promise.all([...paying, Promise.race(paying).then(() => cleanAudit(stack))]);
  context.diagnostic(`${tries - calls} calls were sent again; ${node.history.length} RPC requests`);
  await quiet(stack);

  const report = await cleanAudit(stack);
  expectFields(report.checked, { entries: 2 * calls, payments: calls, transfers: calls });
  for (const findings of ["owedByUs", "owedToUs", "unexplained"])
    assert.equal(report[findings].count, 0);
  assert.equal(stack.runs, calls);
  for (const { address } of wallets) {
    assert.equal(await stack.chain.balanceOf(address), BigInt(100 - callsEach) * cent);
  }
  assert.ok(tries < 1.5 * calls, `${tries} tries`);
  for (const code of [-32019, -32011]) assert.ok(node.history.some(({ error }) => error?.code === code));

  const sent = (await read("eth_getTransactionCount")) - nonceBefore;
  const spent = weiBefore - (await read("eth_getBalance")) + sent * dataFee;
  await waitFor(`${spent} wei to be counted, to the nearest gwei`, async () => {
    const { total } = JSON.parse((await stack.cli("revenue", "--json")).stdout);
    return Math.abs(Number(parseEther(total.gasEther) - spent)) <= 1e9;
  });

  const where = "id = (SELECT max(id) FROM payment.payments)";
  const edit = { table: "payment.payments", where, change: "amount = amount + 1" };
  await expectAuditToCatch(stack, edit, /has other terms/);
});
