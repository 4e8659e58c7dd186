// A session's work from end to end. The executor's own tests go deeper into processes and limits.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { afterEach, beforeEach, test } from "node:test";

import {
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  grpcurl,
  runJobByGrpc,
  services,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { launcher, ok, Session, startOnceBuilt } from "./harness/sessions.ts";

const config = { local: { first_call: false }, executor: { launcher } };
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
  expectFields(await stack.verify(request, started, "sandbox_start"), { launcher });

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

test("files go in and out unchanged, and stay in the session's folders", async () => {
  const bytes = randomBytes(32 << 20);
  const name = encodeURIComponent("résumé 100%.bin");
  expectFields((await session.send("PUT", `/files/in/${name}`, bytes)).json, {
    bytes: bytes.length,
  });
  assert.ok(bytes.equals(await session.download(`in/${name}`)));
  assert.deepEqual(await session.download(`in/${name}?offset=5&length=3`), bytes.subarray(5, 8));
  await session.send("PUT", `/files/in/${name}?append=true`, "x");
  assert.equal((await session.download(`in/${name}?offset=${bytes.length}`)).toString(), "x");

  await session.run("ln -s /etc etc; ln -s ~ home; ln -s /tmp/scratch scratch; chmod 750 in");
  const listed = ok(await session.send("GET", "/files/")).entries;
  assert.deepEqual(listed.map(({ name, type }) => `${type} ${name}`), ["link etc", "link home", "folder in", "link scratch"]);
  expectFields(listed[2], { bytes: 0, mode: "750" });
  for (const path of ["etc/passwd", "..%2Fetc%2Fpasswd", "%2Fetc%2Fpasswd", "/etc/passwd", "~%2F..%2Fother", "a%00b", "%ff"]) {
    for (const method of ["GET", "PUT", "DELETE"]) {
      expectProblem(await session.send(method, `/files/${path}`, method === "PUT" ? "x" : undefined), 400, "invalid_request");
    }
  }
  expectProblem(await session.send("GET", "/files/absent"), 404, "not_found", /does not exist/);

  await session.write("~/tool?mode=755", "echo $HOME");
  await session.write("/tmp/scratch", "linked");
  assert.equal(await session.run("~/tool; stat -c %a ~/tool"), "/home/user\n755\n");
  assert.deepEqual([await session.read("home/tool"), await session.read("/home/user/tool")], ["echo $HOME", "echo $HOME"]);
  assert.equal(await session.read("scratch"), "linked");
  expectProblem(await session.send("PUT", "/files/a?mode=9", "x"), 400, "invalid_request", /mode/);

  for (const path of ["in", "home", "scratch"]) ok(await session.send("DELETE", `/files/${path}`));
  assert.equal(await session.run("ls . ~ /tmp | xargs"), ".: etc /home/user: tool /tmp: scratch\n");
  expectProblem(await session.send("DELETE", "/files/in"), 404, "not_found");
});

test("a large file goes up and comes down whole, and no service grows", async (t) => {
  const pieces = launcher === "gvisor" && !long ? 100 : 500;
  const medium = await Session.start(stack, stack.internal, { size: "medium" });
  t.after(() => medium.stop());
  const peakMib = (service: string) =>
    Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${stack.about.pids[service]}/status`, "utf8"))?.[1]) / 1024;
  // This sets a process's peak back to what it has now.
  for (const service of services) writeFileSync(`/proc/${stack.about.pids[service]}/clear_refs`, "5");
  const before = services.map(peakMib);
  const [sent, received] = [createHash("sha256"), createHash("sha256")];
  function* content() {
    for (let count = 0; count < pieces; count++) {
      const piece = randomBytes(1_000_000);
      sent.update(piece);
      yield piece;
    }
  }

  const written = await medium.open("/files/large", { method: "PUT", body: ReadableStream.from(content()), duplex: "half" });
  expectFields(await written.json(), { bytes: pieces * 1_000_000 });
  for await (const piece of (await medium.open("/files/large")).body) received.update(piece);
  // A save passes through the services too.
  await medium.pause();

  assert.equal(received.digest("hex"), sent.digest("hex"));
  const growth = services.map((service, index) => [service, Math.round(peakMib(service) - before[index])] as const);
  t.diagnostic(`${pieces} MB; MiB more: ${growth.map((each) => each.join(" ")).join(", ")}`);
  assert.deepEqual(growth.filter(([, mib]) => mib > 32), []);
});

test("a session has its own variables and metadata, and its key needs no token", async () => {
  const [env, metadata] = [{ WHO: "session", KEPT: "yes" }, { task: "<b>7</b>" }];
  const own = await Session.start(stack, stack.internal, { env, metadata });
  const path = `/sessions/${own.id}`;

  expectResult(await stack.internal.post(`${path}/exec`, { command: "echo $WHO $KEPT", env: { WHO: "command" } }), { stdout: "command yes\n" });
  expectResult(await own.cell("console.log(process.env.WHO)", { language: "javascript" }), { stdout: "session\n" });
  const about = ok(await stack.internal.get(path));
  expectFields(about, { state: "active", size: "small", onExpiry: "stop", metadata, env: undefined });
  expectProblem(await stack.http.get(path), 401, "session_token_required");
  expectFields(ok(await stack.internal.send(path, { method: "DELETE" })), { state: "stopped" });
  for (const wrong of [{ metadata: { long: "x".repeat(5000) } }, { size: "huge" }, { onExpiry: "later" }, { env: { "A=B": "c" } }]) {
    expectProblem(await stack.internal.post("/sessions", wrong), 400, "invalid_request");
  }
});

test("a loop of commands survives an extension", async () => {
  const count = launcher === "gvisor" && !long ? 20 : 200;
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
  const data = await startOnceBuilt(stack, { image: "data" });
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
