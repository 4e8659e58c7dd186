import * as http2 from "node:http2";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";

import { type BatchedCall, frame, readBatches, writeReply } from "./batches.ts";
import { listen } from "./ports.ts";
import { Tap } from "./tap.ts";

interface Answer {
  headers: http2.IncomingHttpHeaders;
  body: Buffer;
  trailers?: http2.IncomingHttpHeaders;
}

const grpcHeaders = { "content-type": "application/grpc" };
const unavailable: Answer = {
  headers: { ...grpcHeaders, "grpc-status": "14", "grpc-message": "dropped" },
  body: Buffer.alloc(0),
};

const roomy = { maxSessionMemory: 1024 };
const ignore = () => undefined;

function respond(stream: http2.ServerHttp2Stream, { headers, body, trailers }: Answer): void {
  if (stream.closed || stream.destroyed) return;
  if (!trailers) return stream.respond(headers, { endStream: true });
  stream.respond(headers, { waitForTrailers: true });
  stream.once("wantTrailers", () => stream.sendTrailers(trailers));
  stream.end(body);
}

/**
 * Stands in front of a service's Unix socket, for unary calls. Those of a batch go on one by one, so
 * that each can be held or dropped. Methods go by their bare names.
 */
export class GrpcTap extends Tap {
  readonly #socket: string;
  readonly #server = http2.createServer(roomy);
  readonly #callers = new Set<http2.Http2Session>();
  #upstream: http2.ClientHttp2Session | undefined;

  constructor(socket: string) {
    super();
    this.#socket = socket;
    this.#server.on("session", (session) => this.#callers.add(session));
    this.#server.on("stream", (stream: http2.ServerHttp2Stream, headers) => {
      stream.on("error", ignore);
      const batched = headers[":path"]?.endsWith(".BatchService/Exchange");
      (batched ? this.#serveBatches(stream) : this.#serve(stream, headers)).catch(() => stream.destroy());
    });
  }

  /** Returns the address to give the callers. */
  start(): Promise<string> {
    return listen(this.#server);
  }

  close(): void {
    this.#server.close();
    for (const session of this.#callers) session.destroy();
    this.#upstream?.destroy();
  }

  async #serve(stream: http2.ServerHttp2Stream, headers: http2.IncomingHttpHeaders) {
    const request = await buffer(stream.iterator({ destroyOnReturn: false }));
    const caller = new AbortController();
    stream.once("close", () => caller.abort());
    respond(stream, await this.#pass(headers, request, caller.signal));
  }

  async #serveBatches(stream: http2.ServerHttp2Stream) {
    const open = new Map<bigint, AbortController>();
    const answers: Promise<void>[] = [];
    const answer = async ({ id, method, request, traceparent }: BatchedCall, signal: AbortSignal) => {
      const headers = { ...grpcHeaders, ":method": "POST", ":path": method, te: "trailers" };
      const reply = await this.#pass({ ...headers, ...(traceparent && { traceparent }) }, frame(request), signal);
      const status = reply.trailers ?? reply.headers;
      const code = Number(status["grpc-status"]);
      const message = Buffer.from(decodeURIComponent(String(status["grpc-message"] ?? "")));
      open.delete(id);
      if (stream.writable) stream.write(writeReply(id, code, code === 0 ? reply.body.subarray(5) : message));
    };
    stream.once("close", () => open.forEach((caller) => caller.abort()));
    stream.respond({ ":status": 200, ...grpcHeaders }, { waitForTrailers: true });
    stream.once("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0" }));
    for await (const { calls, cancelled } of readBatches(stream.iterator({ destroyOnReturn: false }))) {
      for (const call of calls) {
        const caller = new AbortController();
        open.set(call.id, caller);
        answers.push(answer(call, caller.signal));
      }
      for (const id of cancelled) open.get(id)?.abort();
    }
    await Promise.all(answers);
    stream.end();
  }

  async #pass(headers: http2.IncomingHttpHeaders, request: Buffer, caller: AbortSignal): Promise<Answer> {
    const method = headers[":path"]?.split("/").at(-1) ?? "";
    return (await this.relay([{ method, request }], () => this.#forward(caller, headers, request))) ?? unavailable;
  }

  #forward(caller: AbortSignal, headers: http2.IncomingHttpHeaders, request: Buffer) {
    return new Promise<Answer>((resolve, reject) => {
      const answer: Answer = { headers: {}, body: Buffer.alloc(0) };
      const pieces: Buffer[] = [];
      const call = this.#connection().request(headers);
      call.on("response", (received) => (answer.headers = received));
      call.on("data", (piece: Buffer) => pieces.push(piece));
      call.on("trailers", (received: http2.IncomingHttpHeaders) => (answer.trailers = received));
      call.on("error", reject).on("close", () => {
        if ((answer.trailers ?? answer.headers)["grpc-status"] === undefined) {
          reject(new Error("The service did not answer."));
        }
        resolve({ ...answer, body: Buffer.concat(pieces) });
      });
      // The service must see a cancellation, as it would with no proxy.
      caller.addEventListener("abort", () => call.close(http2.constants.NGHTTP2_CANCEL));
      call.end(request);
    });
  }

  #connection(): http2.ClientHttp2Session {
    if (!this.#upstream || this.#upstream.closed || this.#upstream.destroyed) {
      const createConnection = () => connect(this.#socket);
      this.#upstream = http2.connect("http://localhost", { ...roomy, createConnection });
      this.#upstream.on("error", ignore);
    }
    return this.#upstream;
  }
}
