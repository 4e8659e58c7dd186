import { createSocket } from "node:dgram";
import { once } from "node:events";

const headerBytes = 12;
const typeA = 1;

/** A DNS server on loopback, which gives the same IPv4 addresses for any name. */
export class NameServer {
  addresses: string[] = [];
  readonly #socket = createSocket("udp4", (query, { port, address }) => {
    this.#socket.send(this.#answer(query), port, address);
  });

  /** Returns "host:port". */
  async start(): Promise<string> {
    await once(this.#socket.bind(0, "127.0.0.1"), "listening");
    return `127.0.0.1:${this.#socket.address().port}`;
  }

  close(): void {
    this.#socket.close();
  }

  // RFC 1035, section 4.1.
  #answer(query: Buffer): Buffer {
    const afterName = query.indexOf(0, headerBytes) + 1;
    const found = query.readUInt16BE(afterName) === typeA ? this.addresses : [];
    const counts = [0, 1, 0, found.length, 0, 0, 0, 0];
    const records = found.map((address) =>
      Buffer.of(0xc0, headerBytes, 0, typeA, 0, 1, 0, 0, 0, 0, 0, 4, ...address.split(".").map(Number)),
    );
    const question = query.subarray(headerBytes, afterName + 4);
    return Buffer.concat([query.subarray(0, 2), Buffer.of(0x81, 0x80, ...counts), question, ...records]);
  }
}
