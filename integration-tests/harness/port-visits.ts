// Visits to a session's ports. Node may not resolve names below localhost, so these go to loopback
// and name the host in a header.

import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { text } from "node:stream/consumers";

import type { HeaderMap, Reply } from "./http.ts";

export interface Visit {
  method?: string;
  headers?: HeaderMap;
  body?: string;
}

export async function visit(url: string | URL, { body, ...options }: Visit = {}): Promise<Reply> {
  const { host, port, pathname, search } = new URL(url);
  const asking = request({ ...options, host: "127.0.0.1", port, path: pathname + search, headers: { Host: host, ...options.headers }, agent: false });
  const [response] = (await once(asking.end(body), "response")) as [IncomingMessage];
  const [headers, content] = [new Headers(response.headers as HeaderMap), await text(response)];
  const json = headers.get("content-type")?.includes("json") ? (JSON.parse(content) as Reply["json"]) : {};
  return { status: response.statusCode ?? 0, headers, text: content, json };
}

/**
 * A server for a sandbox's port 8000. Its page says what its WebSocket echoed, /echo gives the
 * request back, and /large is 600 KiB.
 */
export const siteSource = String.raw`
const page = '<title>Inside</title><script>const socket = new WebSocket("ws://" + location.host + "/socket");' +
  'socket.onopen = () => socket.send("hello"); socket.onmessage = ({ data }) => (document.body.textContent = "echoed " + data);</script><body>';
const server = require("http").createServer(async (request, response) => {
  const { method, url, headers } = request;
  if (url === "/large") return response.end("x".repeat(600 << 10));
  if (!url.startsWith("/echo")) return response.setHeader("Content-Type", "text/html").end(page);
  const body = await require("stream/consumers").text(request);
  response.writeHead(201, { "Content-Type": "application/json", "X-Inside": "yes" }).end(JSON.stringify({ method, url, headers, body }));
});
server.on("upgrade", (request, socket) => {
  const key = request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  const accept = require("crypto").createHash("sha1").update(key).digest("base64");
  socket.write("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: " + accept + "\r\n\r\n");
  // Only short frames, each of which is whole.
  socket.on("error", () => {}).on("data", (frame) => {
    const payload = frame.subarray(6).map((byte, index) => byte ^ frame[2 + (index % 4)]);
    socket.write(Buffer.concat([Buffer.of(frame[0], payload.length), payload]));
  });
});
server.listen(8000, "127.0.0.1", () => console.log("listening"));
`;
