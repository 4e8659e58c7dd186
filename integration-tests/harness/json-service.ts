import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";

import { listen } from "./ports.ts";
import { Tap } from "./tap.ts";

export interface JsonAnswer {
  status: number;
  body: unknown;
  headers?: Record<string, string>;
}

/** A hosted service on loopback. Its traps name a call by its path. */
export abstract class JsonService extends Tap {
  url = "";
  readonly #server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    this.#serve(request, response).catch(() => response.destroy());
  });

  async start(): Promise<this> {
    this.url = `http://${await listen(this.#server)}`;
    return this;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  protected abstract answer(request: IncomingMessage, body: string): JsonAnswer | Promise<JsonAnswer>;

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await text(request);
    const call = { method: request.url ?? "", request: Buffer.from(body) };
    const answer = await this.relay([call], async () => this.answer(request, body));
    if (!answer) return void response.destroy();
    const headers = { "Content-Type": "application/json", ...answer.headers };
    response.writeHead(answer.status, headers).end(JSON.stringify(answer.body));
  }
}
