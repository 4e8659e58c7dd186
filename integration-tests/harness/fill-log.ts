import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import * as http2 from "node:http2";
import { connect } from "node:net";
import { join } from "node:path";

import type { Stack } from "./stack.ts";
import { atOnce } from "./wait.ts";

const inFlight = 256;

/** A protobuf field of under 128 bytes. */
function field(number: number, content: string | Buffer): Buffer {
  return Buffer.concat([Buffer.of((number << 3) | 2, content.length), Buffer.from(content)]);
}

function appendSettlement(session: http2.ClientHttp2Session): Promise<unknown> {
  const id = randomUUID();
  const message = Buffer.concat([field(1, id), field(3, field(1, "none")), field(4, id)]);
  const stream = session.request({
    ":method": "POST",
    ":path": "/tollbox.ledger.v1.LedgerService/AppendSettlement",
    "content-type": "application/grpc",
    te: "trailers",
  });
  return new Promise((resolve, reject) => {
    stream.on("trailers", (trailers: http2.IncomingHttpHeaders) => resolve(trailers["grpc-status"]));
    stream.on("close", resolve).on("error", reject).resume();
    stream.end(Buffer.concat([Buffer.of(0, 0, 0, 0, message.length), message]));
  });
}

/** Lengthens the log by settlements of nothing, sent to the ledger as payment-svc sends its own. */
export async function fillLog(stack: Stack, count: number): Promise<void> {
  const socket = join(stack.dataFolder, "run", "ledger.sock");
  const connectAnew = () => http2.connect("http://ledger", { createConnection: () => connect(socket) });
  let session = connectAnew();
  try {
    await atOnce(inFlight, async () => {
      while (count-- > 0) {
        // A service retires its connections as they age, and lets their open calls finish.
        if (session.closed) session = connectAnew();
        assert.equal(await appendSettlement(session), "0");
      }
    });
  } finally {
    session.destroy();
  }
}
