import { once } from "node:events";
import { connect, type Socket } from "node:net";

/** The text of a request. With a body it is a POST of JSON. */
export function httpRequest(path: string, headers: Record<string, string>, body?: string): string {
  const lines = [`${body === undefined ? "GET" : "POST"} ${path} HTTP/1.1`, "Host: 127.0.0.1"];
  for (const [name, value] of Object.entries(headers)) lines.push(`${name}: ${value}`);
  if (body !== undefined) {
    lines.push("Content-Type: application/json", `Content-Length: ${Buffer.byteLength(body)}`);
  }
  return `${lines.join("\r\n")}\r\n\r\n${body ?? ""}`;
}

/** Whether these bytes hold all of a response. It must state its length. */
export function isWhole(bytes: Buffer): boolean {
  const headEnd = bytes.indexOf("\r\n\r\n");
  if (headEnd < 0) return false;
  const head = bytes.toString("latin1", 0, headEnd);
  const length = /\r\ncontent-length: *(\d+)/i.exec(head)?.[1];
  if (length === undefined) throw new Error(`A response has no Content-Length: ${head}`);
  return bytes.length >= headEnd + 4 + Number(length);
}

export interface Response {
  status: number;
  header: (name: string) => string | undefined;
  text: string;
}

export function parseResponse(bytes: Buffer): Response {
  const headEnd = bytes.indexOf("\r\n\r\n");
  const head = bytes.toString("latin1", 0, headEnd);
  return {
    status: Number(head.slice(9, 12)),
    header: (name) => new RegExp(`\r\n${name}: *([^\r]*)`, "i").exec(head)?.[1],
    text: bytes.toString("utf8", headEnd + 4),
  };
}

const patienceMs = 90_000;

/** HTTP/1.1 on one kept-alive socket. It only finds where a response ends, to spare the cores. */
export class Connection {
  readonly #socket: Socket;
  #received: Buffer | undefined;
  #waiting: PromiseWithResolvers<Buffer> | undefined;

  private constructor(socket: Socket) {
    this.#socket = socket;
    socket.on("data", (chunk: Buffer) => this.#receive(chunk));
    socket.on("timeout", () => socket.destroy(new Error("The server fell silent.")));
    socket.on("error", (error) => this.#waiting?.reject(error));
    socket.on("close", () => this.#waiting?.reject(new Error("The server hung up.")));
  }

  static async open(url: string): Promise<Connection> {
    const { hostname: host, port } = new URL(url);
    const socket = connect({ host, port: Number(port), noDelay: true, timeout: patienceMs });
    await once(socket, "connect");
    return new Connection(socket);
  }

  /** One at a time. Gives the response's bytes. */
  send(request: string): Promise<Buffer> {
    if (this.#socket.destroyed) return Promise.reject(new Error("The server hung up."));
    this.#waiting = Promise.withResolvers();
    this.#socket.write(request);
    return this.#waiting.promise;
  }

  close(): void {
    this.#socket.destroy();
  }

  #receive(chunk: Buffer): void {
    const bytes = this.#received ? Buffer.concat([this.#received, chunk]) : chunk;
    try {
      this.#received = isWhole(bytes) ? undefined : bytes;
      if (!this.#received) this.#waiting?.resolve(bytes);
    } catch (error) {
      this.#socket.destroy(error as Error);
    }
  }
}
