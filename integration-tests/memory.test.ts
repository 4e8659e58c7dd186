// One caller's large replies and files, against the default limits. The stack has no taps, since
// they would take in whole what the gateway reads slowly.

import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { connect } from "node:http2";
import { buffer } from "node:stream/consumers";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { frame } from "./harness/batches.ts";
import { atOnce, expectResult, type HeaderMap, randomJob, useStack, waitFor } from "./harness/index.ts";
import { Session } from "./harness/sessions.ts";

const maxMemoryMib = 256;
// So that a reader may stand still for as long as a test takes.
const stack = await useStack({ plain: true, config: { gateway: { overload: { client_timeout: "5m" } } } });
const loud = { command: "head -c 1M /dev/zero; head -c 1M /dev/zero >&2" };

function peakMib(service: "gateway" | "executor"): number {
  const status = readFileSync(`/proc/${stack.about.pids[service]}/status`, "utf8");
  return Math.round(Number(/VmHWM:\s+(\d+)/.exec(status)?.[1]) / 1024);
}

/** How many files one caller may move at once. */
const share = maxMemoryMib / 16;
const transfersMib = async () => (await stack.metric("gateway", 'tollbox_gateway_reply_bytes{pool="transfers"}')) / (1 << 20);

const payer = async () => (await stack.wallet(500)).stockClient(stack.http);
const bystander = await payer();
const key = { "X-API-Key": String((await (await payer()).post("/credits", { amount: 1 })).json.apiKey) };

/** Runs the load while others, from the same address, must be served at their first try. */
async function underLoad<T>(t: TestContext, load: () => Promise<T>): Promise<T> {
  const state = { loaded: true, rounds: 0 };
  const serving = async () => {
    do {
      for (const client of [bystander, stack.internal]) expectResult(await client.exec(randomJob()));
      ++state.rounds;
      await sleep(500);
    } while (state.loaded);
  };
  try {
    const [result] = await Promise.all([load().finally(() => (state.loaded = false)), serving()]);
    assert.ok(peakMib("gateway") < 2.5 * maxMemoryMib);
    return result;
  } finally {
    t.diagnostic(`peaks: gateway ${peakMib("gateway")} MiB, executor ${peakMib("executor")} MiB`);
    t.diagnostic(`others were served ${2 * state.rounds} times`);
  }
}

const open = (method: string, path: string, headers: HeaderMap) =>
  request(stack.about.gatewayUrl + path, { method, headers, agent: false }).on("error", () => undefined);

/** Its body is left unread. */
async function send(method: string, path: string, headers: HeaderMap, body?: object): Promise<IncomingMessage> {
  const [response] = (await once(open(method, path, headers).end(body && JSON.stringify(body)), "response")) as [IncomingMessage];
  return response.on("error", () => undefined);
}

/** Whether all the output came. The only other answer is that the caller's share is full. */
async function isWhole(body: AsyncIterable<Buffer>, refusal = () => ""): Promise<boolean> {
  let [bytes, last] = [0, ""];
  for await (const piece of body) [bytes, last] = [bytes + piece.length, last.slice(-400) + piece.subarray(-400).toString()];
  if (bytes > 12 << 20) return true;
  assert.match(last + refusal(), /overloaded|"handle"/);
  return false;
}

async function isUploading(session: Session): Promise<boolean> {
  return (await session.send("GET", "/files/")).text.includes(".tollbox-upload-");
}

test("a write that is cut off changes nothing, and a slow append loses nothing", async () => {
  const session = await Session.start(stack, await payer());
  expectResult(await session.exec("echo old > notes; chmod 755 notes"));
  const half = Buffer.alloc(1 << 20, "x");
  const begin = async (query = "") => {
    const headers = { "X-Session-Token": session.token, "Content-Length": String(2 * half.length) };
    const writer = open("PUT", `/sessions/${session.id}/files/notes${query}`, headers);
    writer.write(half);
    await waitFor("its start to arrive", () => isUploading(session));
    return writer;
  };

  (await begin()).destroy();
  await waitFor("its start to be removed", async () => !(await isUploading(session)));
  const slow = await begin("?append=true");
  expectResult(await session.exec("echo meanwhile >> notes"));
  await once(slow.end(half), "response");
  assert.ok((await session.download("notes")).equals(Buffer.concat([Buffer.from("old\nmeanwhile\n"), half, half])));

  await once((await begin()).end(half), "response");
  assert.equal((await session.exec("stat -c '%a %s' notes; ls -A")).json.stdout, `755 ${2 * half.length}\nnotes\n`);
  await session.send("DELETE");
});

test("files move in pieces, so slow readers and writers take little memory", async (t) => {
  const owner = await payer();
  const sessions: Session[] = [];
  while (sessions.length < 4) sessions.push(await Session.start(stack, owner));
  for (const session of sessions) expectResult(await session.exec("truncate -s 32M large"));
  const at = (index: number, name: string) => `/sessions/${sessions[index % 4].id}/files/${name}`;
  const tokenOf = (index: number) => ({ "X-Session-Token": sessions[index % 4].token });
  const [before, content] = [peakMib("executor"), randomBytes(32 << 20)];

  await underLoad(t, async () => {
    const readers = await atOnce(share, (index) => send("GET", at(index, "large"), tokenOf(index)));
    expectResult(await stack.internal.exec(randomJob()));
    assert.deepEqual(readers.map(({ statusCode }) => statusCode), Array(share).fill(200));
    assert.equal(await transfersMib(), share);
    // This makes room for the writer, and for a look at its progress.
    for (const reader of readers.slice(0, 2)) assert.ok((await buffer(reader)).equals(Buffer.alloc(32 << 20)));

    const writer = open("PUT", at(0, "copy"), { ...tokenOf(0), "Content-Length": String(content.length) });
    writer.write(content.subarray(0, 1 << 20));
    await waitFor("its start to arrive", () => isUploading(sessions[0]));
    const [written] = (await once(writer.end(content.subarray(1 << 20)), "response")) as [IncomingMessage];
    assert.equal(written.resume().statusCode, 200);
    assert.ok((await sessions[0].download("copy")).equals(content));
    for (const reader of readers) reader.destroy();
  });
  assert.ok(peakMib("executor") - before < 100);
  await waitFor("their room to come back", async () => (await transfersMib()) === 0);
  for (const session of sessions) await session.send("DELETE");
});

test("a poll holds no memory while it waits, and reads nothing until it has room", async () => {
  const session = await Session.start(stack, await payer());
  const { json } = await session.exec({ command: "truncate -s 32M large; echo up; sleep 600", background: true });
  const path = `/commands/${String(json.commandId)}`;
  await waitFor("its output", async () => (await session.send("GET", path)).json.stdout === "up\n");
  const waiting = atOnce(40, () => session.send("GET", `${path}?waitMs=50000`));
  await waitFor("them to wait", async () => (await stack.metric("gateway", "tollbox_gateway_calls_in_flight")) >= 40);
  assert.equal((await session.send("GET", path)).json.running, true);

  const readers = await atOnce(share, () => send("GET", `/sessions/${session.id}/files/large`, { "X-Session-Token": session.token }));
  const killed = session.send("DELETE", path);
  assert.equal(await Promise.race([killed, sleep(1000, "no room")]), "no room");
  for (const reader of readers) reader.destroy();
  for (const { json } of [await killed, ...(await waiting)]) assert.deepEqual([json.running, json.stdout], [false, "up\n"]);
  await session.send("DELETE");
});

test("80 calls on one credit key, each with 2 MiB of zeros to escape", async (t) => {
  const whole = await underLoad(t, () => atOnce(80, async () => isWhole(await send("POST", "/exec", key, loud))));
  t.diagnostic(`${whole.filter(Boolean).length} were served at their first try`);
  assert.ok(whole.includes(true));
});

test("replays count too, as do replies by MCP and gRPC", async (t) => {
  const keyed = { ...key, "Idempotency-Key": randomUUID() };
  assert.ok(await isWhole(await send("POST", "/exec", keyed, loud)));
  const params = { name: "exec", arguments: loud, _meta: { "tollbox/whole": true } };
  const mcp = { ...key, "Content-Type": "application/json", Accept: "application/json, text/event-stream" };
  const grpc = connect(`http://${stack.about.grpcAddress}`, { maxSessionMemory: 1024 });
  t.after(() => grpc.destroy());
  const field = (number: number, text: string) => Buffer.concat([Buffer.of(number * 8 + 2, text.length), Buffer.from(text)]);
  const doors = [
    async () => isWhole(await send("POST", "/exec", keyed, loud)),
    async () => isWhole(await send("POST", "/mcp", mcp, { jsonrpc: "2.0", id: 1, method: "tools/call", params })),
    () => {
      const path = "/tollbox.gateway.v1.GatewayService/RunJob";
      const call = grpc.request({ ":method": "POST", ":path": path, "content-type": "application/grpc", te: "trailers", ...key });
      let status = "";
      for (const event of ["response", "trailers"]) call.on(event, (fields: object) => (status += JSON.stringify(fields)));
      return isWhole(call.end(frame(Buffer.concat([field(1, "exec"), field(2, JSON.stringify(loud))]))), () => status);
    },
  ];
  await underLoad(t, async () => {
    for (const [index, door] of doors.entries()) assert.ok((await atOnce(index === 0 ? 40 : 4, door)).includes(true));
  });
});
