import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import * as http2 from "node:http2";
import { connect } from "node:net";
import { join } from "node:path";

import { psql } from "./programs.ts";
import type { Stack } from "./stack.ts";
import { atOnce } from "./wait.ts";

const batchSize = 256;
const batchesInFlight = 2;

// Protobuf is built as Latin-1 text, which is quicker than many small buffers.
const varint = (value: number): string =>
  value < 128 ? String.fromCharCode(value) : String.fromCharCode(value | 128) + varint(value >> 7);

const field = (number: number, content: string) => varint((number << 3) | 2) + varint(content.length) + content;

const integer = (number: number, value: number) => varint(number << 3) + varint(value);

/** A method of the ledger, and its request. */
type Call = [method: string, request: string];

function settlementOfNothing(): Call {
  const paymentId = randomUUID();
  return ["AppendSettlement", field(1, paymentId) + field(3, field(1, "none")) + field(4, paymentId)];
}

/** The receipt and the settlement of a job that drew a millionth of a dollar, in a draw of its own id. */
function entriesOfDraw(jobId: string, account: string): Call[] {
  const payment = field(1, "credit") + integer(2, 1) + field(3, field(1, "account") + field(2, account));
  const receipt = field(1, "exec") + field(7, payment) + field(8, "d".repeat(32)) + field(9, "d".repeat(32));
  return [
    ["AppendJob", field(1, jobId) + field(2, receipt)],
    ["AppendSettlement", field(1, jobId) + field(2, jobId) + field(3, payment) + field(4, `account:${account}`)],
  ];
}

/** A tollbox.batch.v1.Call. */
const encodeCall = ([method, request]: Call, index: number) =>
  field(1, integer(1, index + 1) + field(2, `/tollbox.ledger.v1.LedgerService/${method}`) + field(3, request));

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

/** Appends entries, sent to the ledger as payment-svc sends its own. */
export class LedgerClient {
  readonly #socket: string;
  #session: http2.ClientHttp2Session | undefined;

  constructor(stack: Stack) {
    this.#socket = join(stack.dataFolder, "run", "ledger.sock");
  }

  /** Sends that many settlements of nothing. */
  append(count: number): Promise<void> {
    return this.send(Array.from({ length: count }, settlementOfNothing));
  }

  /** Sends them together, and returns once all are committed. */
  async send(calls: Call[]): Promise<void> {
    const frame = Buffer.from(`\0\0\0\0\0${calls.map(encodeCall).join("")}`, "latin1");
    frame.writeUInt32BE(frame.length - 5, 1);
    assert.equal(countSuccesses(await this.#exchange(frame)), calls.length);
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

/** Books and logs that many delivered jobs on an account's credit, without running them. */
export async function fillBooks(stack: Stack, account: string, count: number): Promise<void> {
  const jobIds = await psql(
    stack.about.databaseUrl,
    `WITH made AS (
       INSERT INTO payment.jobs (id, payer, operation, request_digest, payment_id, attempt, alive_at,
                                 created_at, captured, delivered)
       SELECT id, 'account:${account}', 'exec', '', id, 1, now(), now(), true, true
       FROM (SELECT gen_random_uuid() AS id FROM generate_series(1, ${count})) AS ids RETURNING id),
     spent AS (UPDATE payment.accounts SET spent = spent + ${count} WHERE id = '${account}')
     INSERT INTO payment.draws (id, job_id, account_id, wallet, amount, state, paid_at, reference)
     SELECT id, id, '${account}', '', 1, 'paid', now(), 'account:${account}' FROM made RETURNING id`,
  );
  const calls = jobIds.split("\n").flatMap((jobId) => entriesOfDraw(jobId, account));
  const ledger = new LedgerClient(stack);
  try {
    await atOnce(batchesInFlight, async () => {
      while (calls.length > 0) await ledger.send(calls.splice(-batchSize));
    });
  } finally {
    ledger.close();
  }
}
