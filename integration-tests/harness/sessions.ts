import assert from "node:assert/strict";

import { expectResult } from "./expect.ts";
import type { Client, Reply } from "./http.ts";
import type { Stack } from "./stack.ts";

export interface ServerEvent {
  event: string;
  data: Record<string, unknown>;
}

/** A session, reached through one client. */
export class Session {
  readonly id: string;
  readonly token: string;
  readonly #stack: Stack;
  readonly #client: Client;

  constructor(stack: Stack, client: Client, id: string, token: string) {
    this.id = id;
    this.token = token;
    this.#stack = stack;
    this.#client = client.with({ "X-Session-Token": token });
    stack.secrets.add(token);
  }

  /** From the reply to POST /sessions. */
  static of(stack: Stack, client: Client, reply: Reply): Session {
    expectResult(reply, { sessionId: reply.json.jobId, sessionToken: /^tbs_[0-9a-f]{64}$/ });
    return new Session(stack, client, String(reply.json.jobId), String(reply.json.sessionToken));
  }

  static async start(stack: Stack, client: Client, request: object = {}): Promise<Session> {
    return Session.of(stack, client, await client.post("/sessions", request));
  }

  /** The same session and token, with other credentials. */
  as(client: Client): Session {
    return new Session(this.#stack, client, this.id, this.token);
  }

  /** `path` follows /sessions/{id}. */
  send(method: string, path = "", body?: string | Buffer<ArrayBuffer>): Promise<Reply> {
    return this.#client.send(`/sessions/${this.id}${path}`, { method, body });
  }

  /** Text stands for a request with only that command. */
  exec(request: string | object): Promise<Reply> {
    const body = typeof request === "string" ? { command: request } : request;
    return this.send("POST", "/exec", JSON.stringify(body));
  }

  extend(request: object = {}): Promise<Reply> {
    return this.send("POST", "/extend", JSON.stringify(request));
  }

  async download(path: string): Promise<Buffer> {
    const response = await this.#open(`/files/${path}`, {});
    assert.equal(response.headers.get("content-type"), "application/octet-stream");
    return Buffer.from(await response.arrayBuffer());
  }

  /** Runs a command, and gives each event as it arrives. Leaving the loop hangs up. */
  async *stream(request: object): AsyncGenerator<ServerEvent> {
    const headers = { Accept: "text/event-stream" };
    const response = await this.#open("/exec", {
      method: "POST",
      headers,
      body: JSON.stringify(request),
    });
    assert.equal(response.headers.get("content-type"), "text/event-stream");
    let unread = "";
    for await (const text of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
      const blocks = (unread + text).split("\n\n");
      unread = blocks.pop() ?? "";
      for (const block of blocks.filter((block) => block !== ":")) {
        const [, event = "", data = ""] = /^event: (\w+)\ndata: ([^\n]*)$/.exec(block) ?? [];
        yield { event, data: JSON.parse(data) as ServerEvent["data"] };
      }
    }
    assert.equal(unread, "");
  }

  // Gives the response with its body unread.
  async #open(path: string, init: RequestInit): Promise<Response> {
    let response: Response | undefined;
    const keeping = this.#client.through((inner) => async (input, options) => {
      response = await inner(input, options);
      return new Response();
    });
    await keeping.send(`/sessions/${this.id}${path}`, init);
    assert.ok(response);
    if (response.status !== 200) assert.fail(await response.text());
    return response;
  }
}
