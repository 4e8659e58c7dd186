// The page at /, in headless Chromium.

import assert from "node:assert/strict";
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";

import { noBrowser, openPage } from "./harness/browser.ts";
import {
  expectCharges,
  expectFields,
  expectProblem,
  expectResult,
  output,
  randomJob,
  tollbox,
  useStack,
  waitFor,
} from "./harness/index.ts";
import { byEvm, mppx } from "./harness/mpp.ts";
import { runToEnd } from "./harness/oci.ts";

const stack = await useStack();
const options = { skip: noBrowser };

const open = (context, settings) => openPage(context, [stack.about.gatewayUrl], settings);
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const shows = (page, selector, hasText) => page.locator(selector, { hasText }).waitFor();

/** The slip's verdict, and the state of each step: leaf, inclusion, signature, request, reply, payment. */
async function slipOf(page) {
  await shows(page, ".verdict strong", /^(Verified|In the log|Refused|Not checked)$/);
  const states = await page.locator(".steps li").evaluateAll((steps) => steps.map((step) => step.className));
  return `${await page.textContent(".verdict strong")}: ${states.join(" ")}`;
}
const verified = "Verified: passed passed passed passed passed passed";
const inTheLog = "In the log: passed passed passed skipped skipped skipped";
const refusedAt = (step) =>
  `Refused: ${[0, 1, 2, 3, 4, 5].map((i) => (i < step ? "passed" : i > step ? "skipped" : "failed")).join(" ")}`;

/** Runs an operation, and returns what the page shows of its output. */
async function run(page, operation, input, key) {
  await page.selectOption("#operation", operation);
  if (input) await page.fill("#input", input);
  if (key) await page.fill("#key", key);
  await press(page, "Run");
  await page.locator('#run-form[aria-busy="false"]').waitFor();
  return page.locator(".output pre").first().textContent();
}

const texts = (page, selector) => page.locator(selector).allTextContents();
/** The width of each picture in the output, once the browser has decoded it. */
const pictureWidths = (page) =>
  page.locator(".output img").evaluateAll((all) => Promise.all(all.map((img) => img.decode().then(() => img.naturalWidth))));

async function verify(page, fields) {
  if ((await page.getAttribute("#evidence", "open")) === null) await page.click("#evidence summary");
  for (const [id, text] of Object.entries(fields)) await page.fill(`#${id}`, text);
  await press(page, "Verify");
  return slipOf(page);
}

async function newLogKey(name) {
  const [file, origin] = [join(stack.folder, name), stack.about.logKey.split("+")[0]];
  const text = (await output(tollbox, ["log", "keygen", file, "--origin", origin])).trim();
  stack.secrets.add(readFileSync(file, "utf8"));
  return { file, text };
}

test("it runs a tool, verifies the receipt, and refuses an altered request or reply", options, async (context) => {
  const page = await open(context);
  const digest = createHash("sha256").update("toll").digest("hex");
  assert.equal(await run(page, "hash_generate", '{"input": "toll"}'), digest);
  assert.equal(await slipOf(page), verified);
  await shows(page, "#executions", /^1$/);
  await shows(page, "#latency", /^\d+ ms$/);

  const [request, reply] = [await page.inputValue("#request"), await page.inputValue("#reply")];
  assert.equal(await verify(page, { reply: reply.replace(digest, `f${digest}`) }), refusedAt(4));
  assert.equal(await page.locator(".facts").count(), 0);
  assert.equal(await verify(page, { reply, request: request.replace('"toll"', '"tool"') }), refusedAt(3));
  const twice = reply.replace("{", '{"status": "failed", ');
  assert.match(await verify(page, { request, reply: twice }), /^Not checked/);
  const respelled = JSON.stringify(JSON.parse(reply), null, 2);
  assert.equal(await verify(page, { "proof-hash": "", reply: respelled }), verified);

  await page.fill("#reply", "{}");
  assert.equal(await page.textContent(".verdict strong"), "Receipt");
  assert.equal(stack.runs, 1);
});

test("it refuses a receipt, a path or a signature that the server altered", options, async (context) => {
  // The first entry of a log has no path to alter.
  await stack.internal.exec(randomJob());
  const page = await open(context);
  await run(page, "math_compute");
  const proof = (await stack.http.get(`/proofs/${await page.inputValue("#proof-hash")}`)).json;
  const { receipt, tlogProof } = proof;
  const flip = (_, before, letter) => before + (letter === "A" ? "B" : "A");
  const forgeries = [
    [0, { receipt: receipt.replace("math_compute", "math_compote") }],
    [1, { tlogProof: tlogProof.replace(/(index \d+\n)(.)/, flip) }],
    [1, { tlogProof: tlogProof.replace(/index \d+/, "index 0") }],
    [1, { tlogProof: "nonsense" }],
    [2, { tlogProof: tlogProof.replace(/(— \S+ .{20})(.)/, flip) }],
  ];
  for (const [step, change] of forgeries) {
    await page.route("**/proofs/*", (route) => route.fulfill({ json: { ...proof, ...change } }), { times: 1 });
    assert.equal(await verify(page, {}), refusedAt(step), JSON.stringify(change));
  }
  assert.equal(await verify(page, {}), verified);
  assert.equal(await verify(page, { "log-key": (await newLogKey("stranger.key")).text }), refusedAt(2));
  assert.equal(await page.locator(".verdict button").count(), 0);
});

test("markup in output or in an error is shown as text, and quoted for a shell", options, async (context) => {
  const page = await open(context);
  const markup = `<img src=x onerror="document.title=1"><script>document.title=2</script></pre><i>x</i>`;
  const key = stack.about.internalApiKey;
  assert.equal(await run(page, "string_transform", JSON.stringify({ input: markup, operation: "trim" })), markup);
  assert.equal(await run(page, "exec", `echo '${markup}'`, key), markup);
  assert.match(await run(page, "hash_generate", '{"input": "", "algorithm": "<i>x</i>"}'), /<i>x<\/i>/);
  await page.selectOption("#operation", "exec");
  const shell = ["-c", `TOLLBOX_API_KEY=${key}; ${await page.textContent("#curl")}`];
  assert.equal(JSON.parse(await output("bash", shell)).stdout, `${markup}\n`);
  assert.equal(await page.locator("main img, main script, main i").count(), 0);
  assert.equal(await page.title(), "Tollbox");
  const policy = (await stack.http.get("/")).headers.get("content-security-policy");
  assert.match(policy, /^default-src 'none'; script-src 'self';.*require-trusted-types-for/);
});

test("with a key it runs code, and no number is rounded on the way", options, async (context) => {
  const page = await open(context);
  assert.match(await run(page, "exec", "", "tb_wrong"), /key/);
  const key = stack.about.internalApiKey;
  assert.equal(await run(page, "tool_compute_sandbox", "result = 2**100", key), String(2n ** 100n));
  assert.equal(await slipOf(page), verified);
  const reply = (await page.inputValue("#reply")).replace("205376", "205377");
  assert.equal(await verify(page, { reply }), refusedAt(4));
  assert.equal(await run(page, "sandbox.run"), "42");
  assert.equal(await slipOf(page), verified);
  const awkward = String.raw`{"data": [{"__proto__": 1.50, "é": -0, "10": 1E21, "9": "\"\\\u0001😀", "\uff61": 9007199254740993, "😀": []}]}`;
  assert.match(await run(page, "data_filter", awkward), /9007199254740993/);
  assert.equal(await slipOf(page), verified);
  assert.doesNotMatch(JSON.stringify(await page.context().storageState()), new RegExp(key));
});

test("running again after a lost reply is a retry", options, async (context) => {
  const page = await open(context);
  await page.route("**/exec", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  assert.match(await run(page, "exec", "echo once", stack.about.internalApiKey), /did not answer/);
  assert.doesNotMatch(await run(page, "exec", "echo once", "tb_mistyped"), /once/);
  assert.equal(await run(page, "exec", "echo once", stack.about.internalApiKey), "once");
  assert.equal(stack.runs, 1);
  await run(page, "exec");
  assert.equal(stack.runs, 2);
});

test("a link names a receipt, and replies with more in their envelope verify", options, async (context) => {
  const request = { amount: "0.01" };
  const buying = await (await stack.wallet()).stockClient(stack.http.with({ "Idempotency-Key": randomUUID() }));
  const reply = await buying.post("/credits", request);
  const page = await open(context);
  await page.goto(`${page.url()}#${reply.json.proofHash}`);
  assert.equal(await slipOf(page), inTheLog);
  await shows(page, ".facts", "$0.01 authorized by x402");
  assert.equal(await verify(page, { request: JSON.stringify(request), reply: reply.text }), verified);

  const started = await stack.internal.post("/sessions", {});
  const session = stack.internal.with({ "X-Session-Token": started.json.sessionToken });
  const ran = await session.post(`/sessions/${started.json.sessionId}/exec`, { command: "true" });
  assert.equal(await verify(page, { "proof-hash": "", request: "{}", reply: started.text }), verified);
  const overMcp = JSON.stringify({ ...started.json, session_token: started.json.sessionToken });
  assert.equal(await verify(page, { reply: overMcp }), verified);
  assert.equal(await verify(page, { request: '{"command": "true"}', reply: ran.text }), verified);
  assert.match(await verify(page, { "proof-hash": "0".repeat(64) }), /^Not checked/);
});

test("on a phone, by keyboard alone, it fits, shows prices, and follows an outage", options, async (context) => {
  const page = await open(context, { viewport: { width: 320, height: 640 }, colorScheme: "dark" });
  await shows(page, ".fare", /POST \/exec\$0\.01$/);
  await shows(page, "#ways", "x402");
  await waitFor("the Run button's turn", async () => {
    await page.keyboard.press("Tab");
    return page.evaluate(() => document.activeElement.id === "run-button");
  });
  await page.keyboard.press("Enter");
  assert.equal(await slipOf(page), verified);
  const seen = await page.evaluate(() => [document.documentElement.scrollWidth, document.activeElement.id]);
  assert.deepEqual(seen, [320, "run-button"]);

  await shows(page, "#status", "Open");
  stack.taps.ledger.drop("before", "*");
  await shows(page, "#trouble", "ledger");
});

test("after a run, another job's proofHash or reply is checked by itself", options, async (context) => {
  const other = await stack.internal.exec(randomJob());
  const page = await open(context);
  await run(page, "math_compute");
  await page.fill("#proof-hash", other.json.proofHash);
  await press(page, "Verify");
  assert.equal(await slipOf(page), inTheLog);

  await run(page, "math_compute");
  const ours = await page.inputValue("#proof-hash");
  assert.equal(await verify(page, { reply: other.text }), "In the log: passed passed passed skipped passed passed");
  // Given together, they are meant to belong together.
  assert.match(await verify(page, { "proof-hash": ours, reply: other.text }), /^Refused/);
});

test("the page and `tollbox verify` compare the payment, and name what no receipt covers", options, async (context) => {
  const request = { command: ["true"] };
  const buying = await (await stack.wallet()).stockClient(stack.http);
  const { json } = await buying.post("/v1/sandbox/execute", request);
  const page = await open(context);
  const check = async (reply) => ({
    slip: await verify(page, { request: JSON.stringify(request), reply: JSON.stringify(reply) }),
    ...(await stack.cli("verify", stack.file("call.json", { request, reply }))),
  });

  const uncovered = /[Nn]o receipt covers the reply.s (?=.*replayed)(?=.*latencyMs)(?=.*state)(?=.*receipt \(but)/;
  expectFields(await check(json), { slip: verified, exitCode: 0, stdout: uncovered });
  assert.match(await page.textContent(".uncovered"), uncovered);

  const charging = (change) => ({ receipt: { ...json.receipt, customerCharge: { ...json.receipt.customerCharge, ...change } } });
  for (const [name, change] of [
    ["charged", { charged: false }],
    ["paymentProtocol", { paymentProtocol: "mpp" }],
    ["receipt.customerCharge", charging({ amountAtomic: "1" })],
    ["receipt.customerCharge", charging({ decimals: 2 })],
  ]) {
    const differs = new RegExp(`${name} differs from the receipt`);
    expectFields(await check({ ...json, ...change }), { slip: refusedAt(5), exitCode: 1, stderr: differs });
    assert.match(await page.textContent(".steps .failed"), differs);
  }
});

test("a tool runs dry or for real, as chosen, and a newcomer is told where the key is", options, async (context) => {
  const page = await open(context);
  const lastReply = async () => JSON.parse(await page.inputValue("#reply"));
  await run(page, "math_compute");
  expectFields(await lastReply(), { dryRun: true, charged: false });
  assert.equal(await page.isVisible("#key"), false);

  await page.selectOption("#mode", "real");
  assert.match(await page.innerText("#cost"), /^\$0\.\d+, unless/);
  const [, path] = /cat data\/(\S+)/.exec(await page.innerText("#key-hint"));
  await run(page, "math_compute", "", readFileSync(join(stack.dataFolder, path), "utf8"));
  expectFields(await lastReply(), { dryRun: false, paymentProtocol: "internal" });
  assert.equal(await slipOf(page), verified);

  // This one has no real run.
  await run(page, "mock_api_call");
  expectFields(await lastReply(), { dryRun: true });
  assert.equal(await page.isVisible("#mode"), false);
});

test("it shows files, pictures, missing files and warnings", options, async (context) => {
  const page = await open(context);
  const files = {
    "dot.png": "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
    "box.svg": btoa('<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7" onload="alert(1)"/>'),
    "rows.csv": btoa("a,<b>\n"),
  };
  const script = Object.entries(files).map(([name, content]) => `echo ${content} | base64 -d >${name}`);
  const request = { command: ["bash", "-c", script.join("; ")], artifactPaths: [...Object.keys(files), "absent.txt"] };
  assert.equal(await run(page, "sandbox.run", JSON.stringify(request), stack.about.internalApiKey), "a,<b>");
  assert.deepEqual((await pictureWidths(page)).sort(), [1, 7]);
  assert.match(await page.textContent(".output .note"), /absent\.txt was not returned: \w/);
  const [download] = await Promise.all([page.waitForEvent("download"), page.click(".output a[download='dot.png']")]);
  assert.equal(readFileSync(await download.path(), "base64"), files["dot.png"]);

  await run(page, "hash_generate", '{"input": "toll", "salt": "x"}');
  assert.match(await page.textContent(".output .note"), /salt/);
});

test("stderr stands apart, control codes are not shown, and a timeout has its cure", options, async (context) => {
  const page = await open(context, { permissions: ["clipboard-read", "clipboard-write"] });
  const printing = String.raw`printf '1%%\r\e[K\e[1;31mred\e[0m \e[38;5;32mplain\e]0;title\a\r\n'; echo oops >&2`;
  assert.equal(await run(page, "exec", printing, stack.about.internalApiKey), "red plain");
  assert.deepEqual(await texts(page, ".output pre span"), ["red"]);
  assert.deepEqual(await texts(page, ".output .red.bold"), ["red"]);
  assert.deepEqual(await texts(page, ".output .stderr > *"), ["stderr", "oops"]);

  await page.fill("#seconds", "1");
  await run(page, "exec", "sleep 600");
  assert.match(await page.innerText(".output"), /^timed out[^]*ran out of time.*Raise the time limit/);
  assert.doesNotMatch(await page.innerText(".output"), /wall_time/);

  await page.click("#shell summary");
  await press(page, "Copy");
  await shows(page, "#copy", "Copied");
  assert.match(await page.evaluate(() => navigator.clipboard.readText()), /^curl [^]*"sleep 600","timeout_ms":1000/);

  await page.selectOption("#operation", "math_compute");
  assert.equal(await page.innerText("#result"), "");
});

test("cells share a session, which ends with the page", options, async (context) => {
  const page = await open(context);
  const key = stack.about.internalApiKey;
  const inReply = async () => JSON.parse(await page.inputValue("#reply")).sessionId;
  const stopped = (id) => waitFor("the stop", async () => (await stack.internal.get(`/sessions/${id}`)).text.includes("stopped"));
  assert.equal(await run(page, "sandbox_code", "", key), "42");
  assert.equal(await slipOf(page), verified);
  assert.equal(await run(page, "sandbox_code", "total + 1"), "43");
  const shell = ["-c", `TOLLBOX_API_KEY=${key}; ${await page.textContent("#curl")}`];
  assert.equal(JSON.parse(await output("bash", shell)).results[0].text, "43");
  const drawing = `class Box:\n  def _repr_svg_(self): return '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'`;
  await run(page, "sandbox_code", `${drawing}\nprint("drawn")\nBox()`);
  assert.deepEqual(await pictureWidths(page), [9]);

  const first = await inReply();
  await press(page, "Stop it");
  await stopped(first);
  assert.match(await run(page, "sandbox_code", "total"), /NameError/);

  await stack.cli("session", "kill", await inReply());
  await run(page, "sandbox_code");
  await shows(page, ".output .note", "Run again to start a new session");
  await page.selectOption("#language", "javascript");
  assert.equal(await run(page, "sandbox_code", "[1, 2].length"), "2");
  const last = await inReply();
  await page.reload();
  await stopped(last);
});

const long = { skip: noBrowser || (!process.env.TOLLBOX_TEST_LONG && "it needs scripts/test --long") };
test("it runs the browser operation, and shows its screenshot", long, async (context) => {
  await runToEnd(tollbox, ["images", "--build", "browser", "--data", stack.dataFolder]);
  const page = await open(context);
  await run(page, "browser", "", stack.about.internalApiKey);
  assert.match(await page.innerText(".output"), /^completed[^]*Hello/);
  assert.ok((await pictureWidths(page))[0] > 100);
  assert.equal(await slipOf(page), verified);
});

test("the status says what the operator has paused", options, async (context) => {
  const page = await open(context);
  for (const [names, status, trouble] of [
    [[], /^Paused$/, "paused all new jobs"],
    [["http_get"], /^Partly paused$/, "paused http_get."],
  ]) {
    expectFields(await stack.cli("pause", ...names), { exitCode: 0 });
    await page.reload();
    await shows(page, "#status", status);
    await shows(page, "#trouble", trouble);
    expectFields(await stack.cli("resume", ...names), { exitCode: 0 });
  }
  await page.reload();
  await shows(page, "#status", "Open");
});

test("on a phone the verdict comes into view", options, async (context) => {
  const page = await open(context, { viewport: { width: 360, height: 560 } });
  const inView = () =>
    page.waitForFunction(() => {
      const { top, bottom } = document.querySelector(".verdict").getBoundingClientRect();
      return top >= 0 && bottom <= innerHeight;
    });
  await run(page, "math_compute");
  await page.getByRole("link", { name: "Receipt: verified" }).click();
  await inView();
  assert.equal(await verify(page, { request: "{}" }), refusedAt(3));
  await inView();
});

test("a key that is remembered from another log is explained, and can be replaced", options, async (context) => {
  const page = await open(context);
  await run(page, "math_compute");
  // What the browser holds after it has visited an earlier stack on this port.
  const earlier = (await newLogKey("earlier.key")).text;
  await page.evaluate((key) => localStorage.setItem(localStorage.key(0), key), earlier);
  await page.reload();
  await run(page, "math_compute");
  assert.equal(await slipOf(page), refusedAt(2));
  await shows(page, ".verdict", "new data folder");
  await press(page, "Trust the new key");
  assert.equal(await slipOf(page), verified);
  await page.reload();
  assert.equal(await page.inputValue("#log-key"), stack.about.logKey);
});

test("the stock clients can pay from a page on another origin", options, async (context) => {
  const site = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
  await once(site, "listening");
  const page = await openPage(context, [`http://127.0.0.1:${site.address().port}`, stack.about.gatewayUrl]);
  context.after(() => site.close());
  // They see only what the browser lets a script see.
  const browser = stack.http.through(() => async (input, init) => {
    const request = new Request(input, init);
    const sent = { method: request.method, headers: [...request.headers], body: await request.text() };
    const { body, ...head } = await page.evaluate(async ([url, sent]) => {
      const response = await fetch(url, sent);
      return { status: response.status, headers: [...response.headers], body: await response.text() };
    }, [request.url, sent]);
    return new Response(body, head);
  });

  const wallet = await stack.wallet();
  for (const [client, header] of [
    [await wallet.stockClient(browser), "payment-response"],
    [await wallet.stockClientV1(browser), "x-payment-response"],
    [mppx(browser, byEvm(wallet.account)), "payment-receipt"],
  ]) {
    const reply = await client.exec(randomJob());
    expectResult(reply, { charged: true });
    assert.ok(reply.headers.get(header), header);
  }
  await expectCharges(wallet, 1, 1, 1);
  expectProblem(await browser.post("/nowhere", {}), 404, "not_found");
});

test("it follows the log's key through handovers, and only forward", options, async (context) => {
  const { proofHash } = (await stack.internal.exec(randomJob())).json;
  const oldProof = (await stack.http.get(`/proofs/${proofHash}`)).json;
  const first = { file: join(stack.dataFolder, "keys/log.key"), text: stack.about.logKey };
  const [second, third] = [await newLogKey("second.key"), await newLogKey("third.key")];
  await stack.restart({ ledger: { log_key_file: second.file, previous_log_key_file: first.file } });
  await stack.restart({ ledger: { log_key_file: third.file, previous_log_key_file: second.file } });
  await stack.internal.exec(randomJob());

  const page = await open(context);
  assert.match(await verify(page, { "proof-hash": proofHash, "log-key": first.text }), /^In the log/);
  await shows(page, ".steps", "2 handovers from key");
  await page.reload();
  assert.equal(await page.inputValue("#log-key"), first.text);

  const serve = (path, json) => page.route(`**${path}`, (route) => route.fulfill({ json }), { times: 1 });
  const { handovers } = (await stack.http.get("/log/handovers")).json;
  await serve("/log/handovers", { handovers: handovers.slice(1) });
  assert.equal(await verify(page, { "proof-hash": proofHash }), refusedAt(2));
  // The second key still signs, but past the size at which it was retired.
  const proof = (await stack.http.get(`/proofs/${proofHash}`)).json;
  const byThird = (line) => Buffer.from(line.split(" ")[2] ?? "", "base64").toString("hex", 0, 4) === third.text.split("+")[1];
  await serve("/proofs/*", { ...proof, tlogProof: proof.tlogProof.split("\n").filter((line) => !byThird(line)).join("\n") });
  assert.equal(await verify(page, {}), refusedAt(2));
  await shows(page, ".steps", "retired");
  await serve("/proofs/*", oldProof);
  assert.equal(await verify(page, { "log-key": third.text }), refusedAt(2));
});

test("in in-house mode the documents need a key, and name no price", async () => {
  await stack.restart({ payments: false });
  for (const path of ["/openapi.json", "/llms.txt", "/catalog.json", "/.well-known/x402", "/stats"]) {
    expectProblem(await stack.http.get(path), 401, "api_key_required");
    const { status, text } = await stack.internal.get(path);
    assert.equal(status, 200);
    assert.doesNotMatch(text, /"x-payment-info"|"402"|Price: |"\/credits"/, path);
  }
  expectFields((await stack.internal.get("/catalog.json")).json, { payment: null });
});

test("and the page asks for one, and then works", options, async (context) => {
  const page = await open(context);
  await shows(page, "#status", "Open");
  await page.fill("#key", "tb_wrong");
  await press(page, "Unlock");
  await shows(page, ".output", "invalid_api_key");
  await page.fill("#key", stack.about.internalApiKey);
  await press(page, "Unlock");

  assert.equal(await run(page, "exec", "echo ours"), "ours");
  assert.equal(await slipOf(page), verified);
  await shows(page, "#executions", /\d/);
  assert.doesNotMatch(await page.locator("main").innerText(), /\$\d|Ways to pay/);
});
