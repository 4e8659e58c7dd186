// A plain Node server: PUT streams its body to one file, and GET streams that file back.

import { createReadStream, createWriteStream, rmSync, statSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

const file = String(process.env.FILE);

const server = createServer((request, response) => {
  if (request.method === "PUT") {
    request.pipe(createWriteStream(file)).on("close", () => response.end());
  } else if (request.method === "DELETE") {
    rmSync(file);
    response.end();
  } else {
    response.setHeader("Content-Length", statSync(file).size);
    createReadStream(file).pipe(response);
  }
});
server.listen(0, "127.0.0.1", () => console.log((server.address() as AddressInfo).port));
// It idles between turns, and a socket that it closed just as the client took it would fail a call.
server.keepAliveTimeout = 0;
