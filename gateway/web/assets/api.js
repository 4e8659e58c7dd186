// Calls to the gateway. Paths are relative, so the page works under a proxy's prefix too.
import { byId } from "./dom.js";
import { toHex } from "./tlog.js";

/**
 * @typedef {{ class: string, amount: string, varies: boolean }} Price
 * @typedef {{ name: string, description: string, route: string, isTool: boolean,
 *   hasRealRun: boolean, example: { tool?: { args: object } }, prices: Price[] }} Operation
 * @typedef {{ network: string, currency: string, payTo: string,
 *   ways: { title: string, description: string }[] }} Payment
 * @typedef {{ operations: Operation[], payment: Payment | null }} Catalog
 * @typedef {{ route: string, body: string, withKey: boolean }} Job
 * @typedef {{ executions: number, avgLatencyMs: number, logKey: string }} Stats
 */

const readTimeoutMs = 20_000;

/** The key lives only in this field, and is never stored. */
export const keyField = byId("key", HTMLInputElement);

/** In in-house mode reading needs the key too. */
export const server = { needsKey: false };

/** The gateway said no. */
export class Refusal extends Error {
  /** What to do about it on this page. */
  advice = "";

  /**
   * @param {number} status
   * @param {string} text
   */
  constructor(status, text) {
    /** @type {{ code?: string, detail?: string, proofHash?: string }} */
    const problem = text.startsWith("{") ? JSON.parse(text) : {};
    super(problem.detail ?? `The server answered with status ${status}.`);
    this.status = status;
    this.problem = problem;
  }
}

/** @returns {Record<string, string>} */
function keyHeader() {
  const key = keyField.value.trim();
  if (/[^!-~]/.test(key)) throw new Error("An API key has no spaces or accents. Copy it again.");
  return key ? { "X-API-Key": key } : {};
}

/**
 * @param {string} path
 * @param {RequestInit} init
 */
async function send(path, init) {
  const response = await fetch(`.${path}`, init).catch((cause) => {
    throw new Error("The server did not answer. Try again.", { cause });
  });
  const text = await response.text();
  if (!response.ok) throw new Refusal(response.status, text);
  return text;
}

/**
 * @template T
 * @param {string} path
 * @returns {Promise<T>}
 */
export async function read(path) {
  const headers = server.needsKey ? keyHeader() : {};
  return JSON.parse(await send(path, { headers, signal: AbortSignal.timeout(readTimeoutMs) }));
}

/** The job whose fate is not known, if there is one. */
let unsettled = { job: "", idempotencyKey: "" };

/**
 * Gives the reply as text, since parsing could round its numbers. To run a job again whose fate is
 * not known is to retry it, at no second charge. The server bounds how long it may take.
 * @param {Job} job
 */
export async function runJob({ route, body, withKey }) {
  if (unsettled.job !== route + body) {
    unsettled = { job: route + body, idempotencyKey: toHex(crypto.getRandomValues(new Uint8Array(16))) };
  }
  const headers = {
    "Content-Type": "application/json",
    "Idempotency-Key": unsettled.idempotencyKey,
    ...(withKey && keyHeader()),
  };
  try {
    const reply = await send(route, { method: "POST", headers, body });
    unsettled.job = "";
    return reply;
  } catch (error) {
    // No other refusal says what became of an earlier try.
    if (error instanceof Refusal && error.status === 410) unsettled.job = "";
    throw error;
  }
}

/**
 * The request outlives the page.
 * @param {string} id
 * @param {string} key
 */
export const stopSession = (id, key) =>
  send(`/sessions/${id}`, { method: "DELETE", headers: { "X-API-Key": key }, keepalive: true });
