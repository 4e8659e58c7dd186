import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import * as http2 from "node:http2";
import { connect } from "node:net";
import { join } from "node:path";

import type { Stack } from "./stack.ts";
import { atOnce } from "./wait.ts";

const batchSize = 256;
const batchesInFlight = 2;

// Protobuf is built as Latin-1 text, which is quicker than many small buffers.
const varint = (value: number): string =>
  value < 128 ? String.fromCharCode(value) : String.fromCharCode(value | 128) + varint(value >> 7);

const field = (number: number, content: string) => varint((number << 3) | 2) + varint(content.length) + content;

/** A tollbox.batch.v1.Call that appends a settlement of nothing. */
function appendCall(id: number): string {
  const paymentId = randomUUID();
  const request = field(1, paymentId) + field(3, field(1, "none")) + field(4, paymentId);
  const method = "/tollbox.ledger.v1.LedgerService/AppendSettlement";
  return field(1, varint(1 << 3) + varint(id) + field(2, method) + field(3, request));
}

/** A message's fields, where all are numbers or have a length. */
function* fieldsOf(message: string): Generator<[number, number | string]> {
  let at = 0;
  const readVarint = (): number => {
    const byte = message.charCodeAt(at++);
    return byte >= 128 ? byte - 128 + 128 * readVarint() : byte;
  };
  while (at < message.length) {
    const [tag, value] = [readVarint(), readVarint()];
    yield [tag >> 3, (tag & 7) === 0 ? value : message.slice(at, (at += value))];
  }
}

/** Counts the replies in gRPC frames of tollbox.batch.v1.ExchangeResponse. None may have an error code. */
function countSuccesses(frames: string): number {
  let count = 0;
  while (frames) {
    const end = 5 + Buffer.from(frames.slice(1, 5), "latin1").readUInt32BE();
    for (const [, reply] of fieldsOf(frames.slice(5, end))) {
      const fields = new Map(fieldsOf(String(reply)));
      assert.ok(!fields.has(2), String(fields.get(3)));
      count++;
    }
    frames = frames.slice(end);
  }
  return count;
}

/** Appends settlements of nothing, sent to the ledger as payment-svc sends its own. */
export class LedgerClient {
  readonly #socket: string;
  #session: http2.ClientHttp2Session | undefined;

  constructor(stack: Stack) {
    this.#socket = join(stack.dataFolder, "run", "ledger.sock");
  }

  /** Sends that many together, and returns once all are committed. */
  async append(count: number): Promise<void> {
    const calls = Array.from({ length: count }, (_, index) => appendCall(index + 1));
    const frame = Buffer.from(`\0\0\0\0\0${calls.join("")}`, "latin1");
    frame.writeUInt32BE(frame.length - 5, 1);
    assert.equal(countSuccesses(await this.#exchange(frame)), count);
  }

  close(): void {
    this.#session?.destroy();
  }

  #exchange(frame: Buffer): Promise<string> {
    // A service retires its connections as they age, and lets their open calls finish.
    if (!this.#session || this.#session.closed) {
      this.#session = http2.connect("http://ledger", { createConnection: () => connect(this.#socket) });
    }
    const stream = this.#session.request({
      ":method": "POST",
      ":path": "/tollbox.batch.v1.BatchService/Exchange",
      "content-type": "application/grpc",
      te: "trailers",
    });
    return new Promise((resolve, reject) => {
      let replies = "";
      stream.setEncoding("latin1").on("data", (chunk: string) => (replies += chunk));
      stream.on("close", () => resolve(replies)).on("error", reject);
      stream.end(frame);
    });
  }
}

/** Lengthens the log by that many entries. */
export async function fillLog(stack: Stack, count: number): Promise<void> {
  const ledger = new LedgerClient(stack);
  try {
    await atOnce(batchesInFlight, async () => {
      while (count > 0) {
        const batch = Math.min(count, batchSize);
        count -= batch;
        await ledger.append(batch);
      }
    });
  } finally {
    ledger.close();
  }
}
