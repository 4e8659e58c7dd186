import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { toFunctionSelector, toHex } from "viem";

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

/** Each stands in front of the next. */
export function layered(...conducts: Conduct[]): Conduct {
  return conducts.reduceRight((inner, outer) => (call, ask) => outer(call, async (passed) => inner(passed, ask)));
}

const seededRandom = (seed: number) => () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
const namesBlockAfter = (head: number) => (param: unknown) =>
  /^0x\w{1,8}$/.test(String(param)) && Number(param) > head;

/** What the OP Stack's proxy answers, for a moment, when its nodes lag or are all being restarted. */
export const proxyErrors = {
  outOfRange: { httpStatus: 400, error: { code: -32019, message: "block is out of range" } },
  noBackend: {
    httpStatus: 503,
    error: { code: -32011, message: "no backend is currently healthy to serve traffic" },
  },
  timeout: { httpStatus: 504, error: { code: -32015, message: "gateway timeout" } },
} satisfies Record<string, RpcAnswer>;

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
  const random = seededRandom(seed);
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

/** Answers one call in twenty with each of the proxy's two passing errors. */
export function behindProxy(seed: number): Conduct {
  const random = seededRandom(seed);
  return (call, ask) => {
    const luck = random();
    if (luck < 0.05) return proxyErrors.outOfRange;
    return luck < 0.1 ? proxyErrors.noBackend : ask(call);
  };
}

/**
 * Base's flashblocks. The true node's newest block is not sealed yet: receipts and `pending` show
 * it, and `latest` does not. One call in three reaches a node whose `pending` is its `latest`.
 */
export function flashblocks(seed: number): Conduct {
  const random = seededRandom(seed);
  return async ({ method, params }, ask) => {
    const sealed = Number((await ask({ method: "eth_blockNumber", params: [] })).result) - 1;
    const last = method === "eth_getLogs" ? (params[0] as { toBlock: string }).toBlock : undefined;
    if ([...params, last].some(namesBlockAfter(sealed))) return proxyErrors.outOfRange;
    const hidden = random() < 1 / 3 ? ["latest", "pending"] : ["latest"];
    const rewind = (param: unknown) => (hidden.includes(param as string) ? toHex(sealed) : param);
    return ask({ method, params: params.map(rewind) });
  };
}

/** Base's L1 data fee, in its oracle's answers and in receipts. anvil takes it from no balance. */
export function chargingForData(wei: bigint): Conduct {
  const oracle = "0x420000000000000000000000000000000000000f";
  const getL1FeeUpperBound = toFunctionSelector("getL1FeeUpperBound(uint256)");
  return async (call, ask) => {
    const { to, data } = (call.params[0] ?? {}) as { to?: string; data?: string };
    if (to?.toLowerCase() === oracle && data?.startsWith(getL1FeeUpperBound)) {
      return { result: toHex(wei, { size: 32 }) };
    }
    const answer = await ask(call);
    if (call.method !== "eth_getTransactionReceipt" || !answer.result) return answer;
    return { result: { ...answer.result, l1Fee: toHex(wei) } };
  };
}

/** Refuses to search more than this many blocks for logs, or gives that answer. */
export function limitingLogs(blocks: number, refusal?: RpcAnswer): Conduct {
  return (call, ask) => {
    if (call.method !== "eth_getLogs") return ask(call);
    const [{ fromBlock, toBlock }] = call.params as [{ fromBlock: string; toBlock: string }];
    if (Number(toBlock) - Number(fromBlock) < blocks) return ask(call);
    return refusal ?? { error: { code: -32600, message: `up to a ${blocks} block range is allowed` } };
  };
}

/** Knows nothing after block `head`, and passes on no transaction. */
export function stalledAt(head: number): Conduct {
  const rewind = (param: unknown) =>
    /^(latest|pending)$/.test(String(param)) ? toHex(head) : param;
  const isLater = namesBlockAfter(head);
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
