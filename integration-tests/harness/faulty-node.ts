import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { toHex } from "viem";

import { listen } from "./ports.ts";

export interface RpcCall {
  method: string;
  params: unknown[];
}

/** With neither `result` nor `error`, the connection is cut. */
export interface RpcAnswer {
  result?: unknown;
  error?: { code: number; message: string };
  httpStatus?: number;
}

type Ask = (call: RpcCall) => Promise<RpcAnswer>;

/** How a provider treats a call. `ask` reaches the true node. */
export type Conduct = (call: RpcCall, ask: Ask) => RpcAnswer | Promise<RpcAnswer>;

export const honest: Conduct = (call, ask) => ask(call);
export const down: Conduct = () => ({});

/** A hosted provider's endpoint, in front of the local chain. */
export class FaultyNode {
  conduct = honest;
  /** Each call that it was sent, with its answer. */
  history: (RpcCall & RpcAnswer)[] = [];
  readonly #nodeUrl: string;
  readonly #server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    this.#serve(request, response).catch(() => response.destroy());
  });

  constructor(nodeUrl: string) {
    this.#nodeUrl = nodeUrl;
  }

  /** Returns its URL. It keeps no process alive. */
  async start(): Promise<string> {
    this.#server.unref().on("connection", (socket) => socket.unref());
    return `http://${await listen(this.#server)}`;
  }

  reset(): void {
    this.conduct = honest;
    this.history = [];
  }

  /** Asks the true node. */
  readonly ask: Ask = async (call) => {
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, ...call });
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(this.#nodeUrl, { method: "POST", headers, body });
    return (await response.json()) as RpcAnswer;
  };

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { id, method, params } = JSON.parse(await text(request)) as RpcCall & { id: number };
    const { httpStatus = 200, result, error } = await this.conduct({ method, params }, this.ask);
    this.history.push({ method, params, result, error });
    if (result === undefined && !error) response.destroy();
    else response.writeHead(httpStatus).end(JSON.stringify({ jsonrpc: "2.0", id, result, error }));
  }
}

/**
 * Loses one request in twenty and one reply in twenty, throttles one call in ten, and delays one
 * reply in ten by up to 300 ms. The seed fixes the order of its faults.
 */
export function flaky(seed: number): Conduct {
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  return async (call, ask) => {
    const luck = random();
    if (luck < 0.05) return {};
    if (luck < 0.1) return { httpStatus: 429, error: { code: 429, message: "Too Many Requests" } };
    if (luck < 0.15) return { error: { code: -32016, message: "over rate limit" } };
    const answer = await ask(call);
    if (luck < 0.2) return {};
    if (luck < 0.3) await sleep(300 * random());
    return answer;
  };
}

/** Refuses to search more than this many blocks for logs. */
export function limitingLogs(blocks: number): Conduct {
  return (call, ask) => {
    if (call.method !== "eth_getLogs") return ask(call);
    const [{ fromBlock, toBlock }] = call.params as [{ fromBlock: string; toBlock: string }];
    if (Number(toBlock) - Number(fromBlock) < blocks) return ask(call);
    return { error: { code: -32600, message: `up to a ${blocks} block range is allowed` } };
  };
}

/** Knows nothing after block `head`, and passes on no transaction. */
export function stalledAt(head: number): Conduct {
  const rewind = (param: unknown) =>
    /^(latest|pending)$/.test(String(param)) ? toHex(head) : param;
  const isLater = (param: unknown) => /^0x\w{1,8}$/.test(String(param)) && Number(param) > head;
  return async ({ method, params }, ask) => {
    if (method === "eth_sendRawTransaction") return { result: toHex(0, { size: 32 }) };
    if (params.some(isLater)) {
      const absent = { error: { code: -32000, message: "header not found" } };
      return method === "eth_getBlockByNumber" ? { result: null } : absent;
    }
    const answer = await ask({ method, params: params.map(rewind) });
    const known = (item: unknown) => !isLater((item as { blockNumber?: string })?.blockNumber);
    if (Array.isArray(answer.result)) return { result: answer.result.filter(known) };
    return known(answer.result) ? answer : { result: null };
  };
}
