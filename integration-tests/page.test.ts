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

const stack = await useStack();
const options = { skip: noBrowser };

const open = (context, settings) => openPage(context, [stack.about.gatewayUrl], settings);
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const shows = (page, selector, hasText) => page.locator(selector, { hasText }).waitFor();

/** The slip's verdict, and the state of each step: leaf, inclusion, signature, request, reply. */
async function slipOf(page) {
  await shows(page, ".verdict strong", /^(Verified|In the log|Refused|Not checked)$/);
  const states = await page.locator(".steps li").evaluateAll((steps) => steps.map((step) => step.className));
  return `${await page.textContent(".verdict strong")}: ${states.join(" ")}`;
}
const verified = "Verified: passed passed passed passed passed";
const refusedAt = (step) =>
  `Refused: ${[0, 1, 2, 3, 4].map((i) => (i < step ? "passed" : i > step ? "skipped" : "failed")).join(" ")}`;

/** Runs an operation, and returns what the page shows of its output. */
async function run(page, operation, input, key) {
  await page.selectOption("#operation", operation);
  if (input) await page.fill("#input", input);
  if (key) await page.fill("#key", key);
  await press(page, "Run");
  await page.locator('#run-form[aria-busy="false"]').waitFor();
  return page.textContent(".output pre");
}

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
  assert.equal(await run(page, "exec"), "once");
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
  assert.equal(await slipOf(page), "In the log: passed passed passed skipped skipped");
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
