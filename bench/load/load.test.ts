import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";

import { listen } from "../../integration-tests/harness/ports.ts";
import { httpRequest, isWhole, parseResponse } from "./connection.ts";
import { drive } from "./load.ts";

const server = createServer((request, response) => {
  if (request.url === "/hang-up") return void response.destroy();
  response.setHeader("Content-Length", request.headers["content-length"] ?? 0);
  request.pipe(response);
});
const url = `http://${await listen(server)}`;
test.after(() => server.close());

test("a response is whole only with its last byte", () => {
  const bytes = Buffer.from("HTTP/1.1 402 No\r\nX-Content-Length: 0\r\nContent-length: 2\r\nA: b\r\n\r\né");
  for (let length = 0; length < bytes.length; length++) assert.ok(!isWhole(bytes.subarray(0, length)));
  assert.ok(isWhole(bytes));
  const { status, header, text } = parseResponse(bytes);
  assert.deepEqual([status, header("a"), header("b"), text], [402, "b", undefined, "é"]);
  assert.throws(() => isWhole(Buffer.from("HTTP/1.1 200 OK\r\n\r\n")), /no Content-Length/);
});

test("each call is paired with its own response, until the calls run out", async () => {
  const bodies = Array.from({ length: 40 }, (_, index) => `é${index}`.repeat(1 + index * 1000));
  const calls = bodies.map((body) => ({ body, text: httpRequest("/", {}, body) }));
  const { exchanges } = await drive({ url, connections: 4, next: () => calls.pop() }, 600);
  assert.equal(exchanges.length, 40);
  for (const { call, response } of exchanges) assert.equal(parseResponse(response).text, call.body);
});

test("a paced load sends no more than its rate", async () => {
  const next = () => ({ text: httpRequest("/", {}) });
  const { exchanges } = await drive({ url, connections: 1, perSecond: 20, next }, 0.19);
  assert.ok(exchanges.length >= 1 && exchanges.length <= 4);
});

test("a server that hangs up fails the load", async () => {
  const next = () => ({ text: httpRequest("/hang-up", {}) });
  await assert.rejects(drive({ url, connections: 2, next }, 600), /hung up|ECONNRESET/);
});
