import { type Pace, waitFor } from "./wait.ts";

export type Fetch = typeof fetch;
export type HeaderMap = Record<string, string>;

/** A response, read to its end. */
export interface Reply {
  status: number;
  headers: Headers;
  text: string;
  /** Empty unless the body is JSON. */
  json: Record<string, unknown>;
}

async function readReply(response: Response): Promise<Reply> {
  const { status, headers } = response;
  const text = await response.text();
  const isJson = text !== "" && headers.get("content-type")?.includes("json");
  return { status, headers, text, json: isJson ? (JSON.parse(text) as Reply["json"]) : {} };
}

/** Calls one gateway. `with`, `through` and `until` each give a new client. */
export class Client {
  readonly #url: string;
  readonly #fetch: Fetch;

  constructor(url: string, send: Fetch = fetch) {
    this.#url = url;
    this.#fetch = send;
  }

  /** Wraps fetch, as the stock payment clients do. */
  through(wrap: (inner: Fetch) => Fetch): Client {
    return new Client(this.#url, wrap(this.#fetch));
  }

  /** Sends these headers too. A signed payment will do for them. */
  with(extra: HeaderMap | { headers: HeaderMap }): Client {
    const added = typeof extra.headers === "object" ? extra.headers : (extra as HeaderMap);
    return this.through((inner) => (input, init) => {
      const request = new Request(input, init);
      for (const [name, value] of Object.entries(added)) request.headers.set(name, value);
      return inner(request);
    });
  }

  /** Hangs up when the signal aborts. */
  until(signal: AbortSignal): Client {
    return this.through((inner) => (input, init) => inner(input, { ...init, signal }));
  }

  async send(path: string, init: RequestInit): Promise<Reply> {
    return readReply(await this.#fetch(this.#url + path, init));
  }

  get(path: string): Promise<Reply> {
    return this.send(path, {});
  }

  /** Text goes as it is, and anything else as JSON. */
  post(path: string, body?: unknown): Promise<Reply> {
    const headers = { "Content-Type": "application/json" };
    const text = typeof body === "string" ? body : JSON.stringify(body);
    return this.send(path, { method: "POST", headers, body: text });
  }

  /** POST /exec. */
  exec(request: unknown): Promise<Reply> {
    return this.post("/exec", request);
  }
}

/** Resolves to undefined if the connection broke. */
export function orLost<T>(reply: Promise<T>): Promise<T | undefined> {
  return reply.catch((error: unknown) => {
    const aborted = error instanceof Error && error.name === "AbortError";
    if (aborted || (error instanceof TypeError && error.cause)) return undefined;
    throw error;
  });
}

/** Does as a patient client would: sends again after a 503 or a broken connection. */
export async function retrying(send: () => Promise<Reply>, pace?: Pace): Promise<Reply> {
  let last: Reply | undefined;
  const answered = async () => {
    last = await orLost(send());
    return last?.status !== 503 && last;
  };
  return waitFor("an answer other than 503", answered, pace).catch((cause: unknown) => {
    throw new Error(`The retries ended with ${last?.text ?? "no reply"}`, { cause });
  });
}
