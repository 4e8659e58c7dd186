import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

import { type Address, type Hex, verifyTypedData } from "viem";

import { agentAuth, type Message } from "../src/marketplace.ts";

interface Login {
  walletAddress: Address;
  signature: Hex;
  issuedAt: number;
  chainId: number;
}

export interface Room {
  messages: Message[];
  deliverables: string[];
}

/** A stand-in for Virtuals' hosted API, with one registered agent. */
export class HostedApi {
  /** The active jobs, by id. */
  readonly rooms = new Map<string, Room>();
  /** Clear it to end every login. */
  readonly tokens = new Set<string>();
  /** While set, a deliverable is stored and its request is never answered. */
  stalling = false;
  readonly #chainId: number;
  readonly #agent: Address;
  readonly #streams = new Set<ServerResponse>();
  readonly #server = createServer((request, response) => {
    this.#serve(request, response).catch(() => response.writeHead(400).end());
  });

  constructor(chainId: number, agent: Address) {
    this.#chainId = chainId;
    this.#agent = agent;
  }

  get listeners(): number {
    return this.#streams.size;
  }

  /** Returns its URL. */
  async start(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  open(job: bigint, messages: Message[]): Room {
    const room = { messages, deliverables: [] };
    this.rooms.set(String(job), room);
    this.announce(job, "job.created");
    return room;
  }

  announce(job: bigint, type: string): void {
    const event = { type, jobId: String(job) };
    const entry = { kind: "system", onChainJobId: String(job), chainId: this.#chainId, event };
    for (const stream of this.#streams) stream.write(`data: ${JSON.stringify(entry)}\n\n`);
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const reply = (body: object) => response.end(JSON.stringify(body));
    const route = `${request.method} ${request.url}`;
    if (route === "POST /auth/agent")
      return reply(await this.#logIn((await json(request)) as Login));
    if (!this.tokens.has(request.headers.authorization?.replace("Bearer ", "") ?? "")) {
      return response.writeHead(401).end();
    }
    if (route === "GET /chats/stream") {
      this.#streams.add(response.on("close", () => this.#streams.delete(response)));
      return response.writeHead(200, { "Content-Type": "text/event-stream" }).flushHeaders();
    }
    const chainId = this.#chainId;
    if (route === "GET /jobs") {
      return reply({
        jobs: [...this.rooms.keys()].map((onChainJobId) => ({ chainId, onChainJobId })),
      });
    }

    const id = request.url?.split("/")[3] ?? "";
    const room = this.rooms.get(id);
    if (room && route === `GET /chats/${chainId}/${id}/history`) {
      const created = { kind: "system", event: { type: "job.created" } };
      return reply({
        entries: [created, ...room.messages.map((each) => ({ kind: "message", ...each }))],
      });
    }
    if (room && route === `POST /chats/${chainId}/${id}/message`) {
      room.messages.push({
        ...((await json(request)) as Message),
        from: this.#agent.toLowerCase(),
      });
      return reply({});
    }
    if (room && route === `POST /jobs/${chainId}/${id}/deliverable`) {
      room.deliverables.push(((await json(request)) as { deliverable: string }).deliverable);
      return this.stalling || reply({});
    }
    return response.writeHead(404).end();
  }

  async #logIn({ walletAddress, signature, issuedAt, chainId }: Login): Promise<object> {
    const message = { wallet: walletAddress, chainId: BigInt(chainId), issuedAt: BigInt(issuedAt) };
    const signed = { ...agentAuth(chainId), message, signature, address: this.#agent };
    if (!(await verifyTypedData(signed))) throw new Error("That is not the agent's signature.");
    const token = randomUUID();
    this.tokens.add(token);
    return { data: { token } };
  }
}
