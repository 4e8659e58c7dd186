import { randomInt } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server } from "node:net";
import { pipeline } from "node:stream";

/** Listens on loopback, and returns "host:port". */
export async function listen(server: Server, port = 0): Promise<string> {
  await once(server.listen(port, "127.0.0.1"), "listening");
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A port below the kernel's own range, so that no connection takes it before it is used. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(20_000, 32_000);
    const server = createServer();
    if (!(await listen(server, port).catch(() => false))) continue;
    await once(server.close(), "close");
    return port;
  }
}

/** Passes each connection on to another port of loopback, for as long as this process lasts. */
export async function forwardPort(from: number, to: number): Promise<void> {
  const forwarder = createServer({ noDelay: true }, (client) => {
    pipeline(client, connect({ port: to, host: "127.0.0.1", noDelay: true }), client, () => {});
  });
  await listen(forwarder.unref(), from);
}
