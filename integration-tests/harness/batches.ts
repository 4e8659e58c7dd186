// The messages of tollbox.batch.v1, as far as a proxy needs them.

export interface BatchedCall {
  id: bigint;
  method: string;
  request: Buffer;
  traceparent: string;
}

export interface Batch {
  calls: BatchedCall[];
  cancelled: bigint[];
}

class Reader {
  readonly #bytes: Buffer;
  #at = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  get done(): boolean {
    return this.#at >= this.#bytes.length;
  }

  number(): bigint {
    let value = 0n;
    for (let shift = 0n; ; shift += 7n) {
      const byte = this.#bytes.readUInt8(this.#at++);
      value |= BigInt(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }

  /** The number of the next field. */
  field(): number {
    return Number(this.number() >> 3n);
  }

  bytes(): Buffer {
    const length = Number(this.number());
    return this.#bytes.subarray(this.#at, (this.#at += length));
  }
}

function readCall(reader: Reader): BatchedCall {
  const call: BatchedCall = { id: 0n, method: "", request: Buffer.alloc(0), traceparent: "" };
  while (!reader.done) {
    const field = reader.field();
    if (field === 1) call.id = reader.number();
    if (field === 2) call.method = reader.bytes().toString();
    if (field === 3) call.request = reader.bytes();
    if (field === 4) call.traceparent = reader.bytes().toString();
  }
  return call;
}

function readBatch(reader: Reader): Batch {
  const batch: Batch = { calls: [], cancelled: [] };
  while (!reader.done) {
    const field = reader.field();
    const content = new Reader(reader.bytes());
    if (field === 1) batch.calls.push(readCall(content));
    while (field === 2 && !content.done) batch.cancelled.push(content.number());
  }
  return batch;
}

export async function* readBatches(stream: AsyncIterable<Buffer>): AsyncGenerator<Batch> {
  let pending = Buffer.alloc(0);
  for await (const piece of stream) {
    pending = Buffer.concat([pending, piece]);
    while (pending.length >= 5 && pending.length >= 5 + pending.readUInt32BE(1)) {
      const end = 5 + pending.readUInt32BE(1);
      yield readBatch(new Reader(pending.subarray(5, end)));
      pending = pending.subarray(end);
    }
  }
}

/** A message as gRPC carries it. */
export function frame(message: Buffer): Buffer {
  const head = Buffer.alloc(5);
  head.writeUInt32BE(message.length, 1);
  return Buffer.concat([head, message]);
}

function varint(value: bigint | number): number[] {
  const rest = BigInt(value) >> 7n;
  const low = Number(BigInt(value) & 0x7fn);
  return rest === 0n ? [low] : [low | 0x80, ...varint(rest)];
}

/** A framed batch of one reply. */
export function writeReply(id: bigint, code: number, response: Buffer): Buffer {
  const head = [0x08, ...varint(id), 0x10, ...varint(code), 0x1a, ...varint(response.length)];
  return frame(Buffer.concat([Buffer.from([0x0a, ...varint(head.length + response.length), ...head]), response]));
}
