import assert from "node:assert/strict";

import { expectResult } from "./expect.ts";
import type { Client, Reply } from "./http.ts";
import type { Stack } from "./stack.ts";
import { waitFor } from "./wait.ts";

type Json = Reply["json"];

export interface ServerEvent {
  event: string;
  data: Record<string, unknown>;
}

/** The launcher that a file's stack is to use. A file that ends in -gvisor sets it. */
export const launcher = process.env.TOLLBOX_TEST_LAUNCHER ?? "namespaces";

/** The body of a 200. */
export function ok(reply: Reply): Json {
  assert.equal(reply.status, 200, reply.text.slice(0, 600));
  return reply.json;
}

/** Asks for a session again while its image is being built. */
export async function startOnceBuilt(stack: Stack, request: object): Promise<Session> {
  let started = await stack.internal.post("/sessions", request);
  while (started.json.code === "image_building") started = await stack.internal.post("/sessions", request);
  return Session.of(stack, stack.internal, started);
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

  post(path: string, request: object = {}): Promise<Reply> {
    return this.send("POST", path, JSON.stringify(request));
  }

  /** Text stands for a request with only that command. */
  exec(request: string | object): Promise<Reply> {
    return this.post("/exec", typeof request === "string" ? { command: request } : request);
  }

  /** Runs a command that must succeed, and gives what it printed. */
  async run(command: string): Promise<string> {
    const reply = await this.exec({ command, timeout_ms: 60_000 });
    assert.ok(ok(reply).success, reply.text.slice(0, 600));
    return String(reply.json.stdout);
  }

  /** Starts a command in the background, and gives its path below the session. */
  async spawn(command: string, more: object = { background: true }): Promise<string> {
    return `/commands/${String(ok(await this.exec({ command, ...more })).commandId)}`;
  }

  /** Polls the command at that path until its output matches, and gives the poll. */
  async printed(path: string, pattern: RegExp): Promise<Json> {
    let poll: Json = {};
    const matches = async () => pattern.test(String((poll = ok(await this.send("GET", path))).stdout));
    await waitFor(String(pattern), matches).catch((cause: unknown) => Promise.reject(new Error(JSON.stringify(poll), { cause })));
    return poll;
  }

  /** Waits for the end of the command at that path, and gives the poll. */
  async ended(path: string): Promise<Json> {
    return ok(await this.send("GET", `${path}?waitMs=50000`));
  }

  /** Runs a cell in the interpreter. */
  cell(code: string, more: object = {}): Promise<Reply> {
    return this.post("/code", { code, timeout_ms: 60_000, ...more });
  }

  async about(): Promise<Json> {
    return ok(await this.send("GET"));
  }

  async pause(): Promise<Json> {
    return ok(await this.post("/pause"));
  }

  async resume(): Promise<Json> {
    return ok(await this.post("/resume"));
  }

  async stop(): Promise<Json> {
    return ok(await this.send("DELETE"));
  }

  async write(path: string, content: string | Buffer<ArrayBuffer>): Promise<Json> {
    return ok(await this.send("PUT", `/files/${path}`, content));
  }

  async read(path: string): Promise<string> {
    return (await this.download(path)).toString();
  }

  extend(request: object = {}): Promise<Reply> {
    return this.post("/extend", request);
  }

  async download(path: string): Promise<Buffer> {
    const response = await this.open(`/files/${path}`);
    assert.equal(response.headers.get("content-type"), "application/octet-stream");
    return Buffer.from(await response.arrayBuffer());
  }

  /** Runs a command or a cell, and gives each event as it arrives. */
  stream(request: object, path = "/exec"): AsyncGenerator<ServerEvent> {
    return eventsOf(this.#client, `/sessions/${this.id}${path}`, request);
  }

  /** The same for a command that has started. */
  follow(path: string): AsyncGenerator<ServerEvent> {
    return eventsOf(this.#client, `/sessions/${this.id}${path}`);
  }

  open(path: string, init: RequestInit = {}): Promise<Response> {
    return openResponse(this.#client, `/sessions/${this.id}${path}`, init);
  }
}

/** Gives a 200 with its body unread. */
export async function openResponse(client: Client, path: string, init: RequestInit = {}): Promise<Response> {
  let response: Response | undefined;
  const keeping = client.through((inner) => async (input, options) => {
    response = await inner(input, options);
    return new Response();
  });
  await keeping.send(path, init);
  assert.ok(response);
  if (response.status !== 200) assert.fail(await response.text());
  return response;
}

/** Asks for server-sent events, by POST if there is a request. Leaving the loop hangs up. */
export async function* eventsOf(client: Client, path: string, request?: object): AsyncGenerator<ServerEvent> {
  const posting = request && { method: "POST", body: JSON.stringify(request) };
  const response = await openResponse(client, path, { headers: { Accept: "text/event-stream" }, ...posting });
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
