import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";

import { listen } from "./ports.ts";
import { Tap } from "./tap.ts";

/** Stands in front of a chain's JSON-RPC node. A trap that catches one call holds its batch. */
export class RpcTap extends Tap {
  readonly #nodeUrl: string;
  readonly #server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    this.#serve(request, response).catch(() => response.destroy());
  });

  constructor(nodeUrl: string) {
    super();
    this.#nodeUrl = nodeUrl;
  }

  /** Returns the URL to give the callers. */
  async start(): Promise<string> {
    return `http://${await listen(this.#server)}`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await text(request);
    const calls = [JSON.parse(body) as { method: string }].flat().map((call) => ({
      method: call.method,
      request: Buffer.from(JSON.stringify(call)),
    }));
    const headers = { "Content-Type": "application/json" };
    const answer = await this.relay(calls, async () => {
      return (await fetch(this.#nodeUrl, { method: "POST", headers, body })).text();
    });
    if (answer === undefined) response.destroy();
    else response.writeHead(200, headers).end(answer);
  }
}
