// A session's work from end to end. The executor's own tests go deeper into processes and limits.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { afterEach, beforeEach, test } from "node:test";

import {
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  grpcurl,
  runJobByGrpc,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { Session } from "./harness/sessions.ts";

const launcher = process.env.TOLLBOX_TEST_LAUNCHER;
const config = { local: { first_call: false }, ...(launcher && { executor: { launcher } }) };
const stack = await useStack({ plain: true, config });
const long = process.env.TOLLBOX_TEST_LONG;
const untilGo = "until [ -e go ]; do sleep 0.05; done";

let session: Session;
beforeEach(async () => {
  session = await Session.start(stack, stack.internal);
});
afterEach(() => session.send("DELETE"));

/** About 10 MB, whose second column sums to 249,750,000. */
function tenMegabytes() {
  const rows = Array.from(
    { length: 500_000 },
    (_, i) => `sensor-${String(i).padStart(9, "0")},${i % 1000}\n`,
  );
  return Buffer.from(`name,value\n${rows.join("")}`);
}

test("each step is paid for and has a receipt, and `exit` ends only its command", async () => {
  const wallet = await stack.wallet();
  const client = await wallet.stockClient(stack.http);
  const request = { ttlSeconds: 901 };
  const started = await client.post("/sessions", request);
  const paid = Session.of(stack, client, started);
  expectFields(await stack.verify(request, started, "sandbox_start"), {
    launcher: launcher ?? "namespaces",
  });

  expectResult(await paid.exec("echo kept > note; cd /tmp; exit 0"), {
    charged: true,
    exitCode: 0,
  });
  const second = { command: "echo hi; cat note", env: { TOKEN: "s3cret" } };
  const reply = await paid.exec(second);
  expectResult(reply, { stdout: "hi\nkept\n", sessionId: paid.id });
  await stack.verify(second, reply, "sandbox_exec");
  const files = [
    "--request",
    stack.file("request.json", second),
    "--reply",
    stack.file("reply.json", reply.text),
  ];
  const verified = await stack.cli("verify", ...files);
  assert.equal(verified.exitCode, 0, verified.stderr);

  const extended = await paid.extend();
  await stack.verify({}, extended, "sandbox_extend");
  const [before, after] = [started, extended].map(({ json }) => Date.parse(String(json.expiresAt)));
  assert.equal(Number(after) - Number(before), 900_000);

  expectFields((await paid.send("DELETE")).json, { state: "stopped" });
  expectProblem(await paid.exec("true"), 410, "session_stopped");
  await expectCharges(wallet, 10, 1, 1, 5);
  const { stdout } = await stack.cli("jobs", "--session", paid.id, "--json");
  assert.equal(stdout.match(/"jobId"/g)?.length, 4);
});

test("a server in the background is reached, polled and killed", async () => {
  const server = await session.exec({ command: "python3 -m http.server 8000", background: true });
  expectResult(server, { running: true, commandId: server.json.jobId });
  const fetchIt = "curl -sf --retry 30 --retry-connrefused --retry-delay 1 localhost:8000/page";
  const files = [{ path: "page", content: "served" }];
  expectResult(await session.exec({ command: fetchIt, files }), { stdout: "served" });

  const timedOut = await session.exec({
    command: "setsid sleep 300 & sleep 300",
    timeout_ms: 1000,
  });
  expectResult(timedOut, { exitCode: 124, limitExceeded: "wall_time" });
  const copied = await session.exec({
    command: `${fetchIt} > copy; cat /proc/*/comm | grep -c sleep`,
    artifactPaths: ["copy"],
  });
  expectResult(copied, { stdout: "0\n" });
  assert.match(copied.text, new RegExp(`"contentBase64":"${btoa("served")}"`));

  const path = `/commands/${String(server.json.commandId)}`;
  const { json: polled } = await session.send("GET", path);
  expectFields(polled, { running: true, stderr: /GET \/page[^]*GET \/page/ });
  const killed = await session.send(
    "DELETE",
    `${path}?stderrOffset=${String(polled.stderrOffset)}`,
  );
  expectFields(killed.json, { running: false, exitCode: 137, stderr: "" });
  expectResult(await session.exec("curl -s localhost:8000"), { exitCode: 7 });
  expectProblem(await session.send("GET", "/commands/nonesuch"), 404, "not_found");
  expectProblem(await session.send("GET", `${path}?waitMs=soon`), 400, "invalid_request", /waitMs/);
});

test("output arrives live, in whole characters, to a client that pays", async () => {
  const paying = session.as(await (await stack.wallet(1)).stockClient(stack.http));
  const request = {
    command: String.raw`printf 'one\xe2\x82'; ${untilGo}; printf '\xac\n'; echo oops >&2`,
  };
  const seen: Record<string, string> = { stdout: "", stderr: "" };
  let result: Record<string, unknown> = {};
  for await (const { event, data } of paying.stream(request)) {
    if (event in seen) seen[event] += String(data.text);
    if (data.text === "one") await session.send("PUT", "/files/go", "");
    if (event === "result") result = data;
  }
  assert.deepEqual(seen, { stdout: "one€\n", stderr: "oops\n" });
  expectFields(result, { ...seen, charged: true });
  await stack.verify(request, { json: result }, "sandbox_exec");
});

test("files go in and out unchanged, and stay in the workspace", async () => {
  const bytes = randomBytes(32 << 20);
  const name = encodeURIComponent("résumé 100%.bin");
  expectFields((await session.send("PUT", `/files/in/${name}`, bytes)).json, {
    bytes: bytes.length,
  });
  assert.ok(bytes.equals(await session.download(`in/${name}`)));
  assert.deepEqual(await session.download(`in/${name}?offset=5&length=3`), bytes.subarray(5, 8));
  await session.send("PUT", `/files/in/${name}?append=true`, "x");
  expectProblem(await session.send("GET", `/files/in/${name}`), 413, "too_large");
  expectProblem(
    await session.send("PUT", "/files/big", Buffer.alloc(bytes.length + 1)),
    413,
    "too_large",
  );

  await session.exec("ln -s /etc etc");
  assert.deepEqual((await session.send("GET", "/files/")).json.entries, [
    { name: "etc", type: "link", bytes: 0 },
    { name: "in", type: "folder", bytes: 0 },
  ]);
  for (const path of ["etc/passwd", "..%2Fetc%2Fpasswd", "%2Fetc%2Fpasswd", "a%00b", "%ff"]) {
    expectProblem(await session.send("GET", `/files/${path}`), 400, "invalid_request");
    expectProblem(await session.send("PUT", `/files/${path}`, "x"), 400, "invalid_request");
  }
  expectProblem(await session.send("GET", "/files/absent"), 404, "not_found", /does not exist/);
});

test("a loop of commands survives an extension", async () => {
  const count = launcher && !long ? 20 : 200;
  for (let i = 1; i <= count; i++) {
    const extension = i === count / 2 ? session.extend() : undefined;
    expectResult(await session.exec("echo >> lines; wc -l < lines"), {
      stdout: `${i}\n`,
      replayed: false,
    });
    if (extension) expectResult(await extension);
  }
});

test("a 10 MB table is summed", async () => {
  await session.send("PUT", "/files/data.csv", tenMegabytes());
  const code = `import csv; print(sum(int(row["value"]) for row in csv.DictReader(open("data.csv"))))`;
  expectResult(await session.exec(`python3 -c '${code}'`), { stdout: "249750000\n" });
});

const skip = !long && "it builds the data image: set TOLLBOX_TEST_LONG";

test("on the data image, that table is summarized and plotted", { skip }, async () => {
  const start = () => stack.internal.post("/sessions", { image: "data" });
  let started = await start();
  for (let tries = 0; tries < 5 && started.status === 503; tries++) started = await start();
  const data = Session.of(stack, stack.internal, started);
  await data.send("PUT", "/files/data.csv", tenMegabytes());
  const code = `import pandas; v = pandas.read_csv("data.csv").value; print(len(v), v.mean()); v.hist().figure.savefig("plot.png")`;
  expectResult(await data.exec({ command: `python3 -c '${code}'`, timeout_ms: 60_000 }), {
    stdout: "500000 499.5\n",
  });
  assert.equal((await data.download("plot.png")).toString("latin1", 0, 8), "\x89PNG\r\n\x1a\n");
  await data.send("DELETE");
});

test("gRPC offers the same, and streams", async () => {
  const [address, key] = [stack.about.grpcAddress, { "x-api-key": stack.about.internalApiKey }];
  const call = (method: string, request: object) =>
    grpcurl(address, `tollbox.gateway.v1.${method}`, request, key);
  const started = await runJobByGrpc(address, "sandbox_start", {}, key);
  const byRest = new Session(
    stack,
    stack.internal,
    String(started.json.sessionId),
    String(started.json.sessionToken),
  );
  const named = { session: { id: byRest.id } };
  await call("SessionService/WriteFile", { ...named, path: "a", content: btoa("\xff\0") });
  assert.deepEqual(await byRest.download("a"), Buffer.of(255, 0));
  expectFields((await call("SessionService/ReadFile", { ...named, path: "a" })).json, {
    content: btoa("\xff\0"),
  });
  const newest = await runJobByGrpc(address, "sandbox_exec", { command: "ls" }, key);
  expectFields(newest.json, { stdout: "a\n", sessionId: byRest.id });

  const job = {
    ...named,
    operation: "sandbox_exec",
    argumentsJson: JSON.stringify({ command: `echo one; ${untilGo}; echo two` }),
  };
  const client = spawn("grpcurl", [
    "-plaintext",
    "-H",
    `x-api-key: ${key["x-api-key"]}`,
    "-d",
    JSON.stringify({ job }),
    address,
    "tollbox.gateway.v1.GatewayService/StreamJob",
  ]);
  let printed = "";
  client.stdout.on("data", (text: Buffer) => (printed += text.toString()));
  const closed = once(client, "close");
  await waitFor("the first line", () => printed.includes(String.raw`"one\n"`));
  await byRest.send("PUT", "/files/go", "");
  assert.deepEqual(await closed, [0, null]);
  assert.match(printed, /"started"[^]*"one\\n"[^]*"two\\n"[^]*"result"/);

  assert.equal((await call("SessionService/StopSession", named)).code, "OK");
  const refused = await call("GatewayService/StreamJob", { job });
  assert.equal(refused.code, "FailedPrecondition");
  assert.match(refused.stderr, /session_stopped/);
});
