// The tools through their routes, and the public test sets. The executor's own tests go deeper.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";

import { expectFields, expectProblem, expectResult, useStack } from "./harness/index.ts";

const stack = await useStack({ plain: true, config: { local: { first_call: false } } });
const post = (name, args, dryRun) =>
  stack.internal.post("/exec/tool", { tool: { name, args }, dryRun });

async function validate(schema, data, draft) {
  const reply = await post("schema_validate", { schema, data, draft });
  expectResult(reply);
  return reply.json.result;
}

function testSet(name) {
  const folder = join(process.env.TOLLBOX_TEST_DATA ?? "", name);
  return { folder, skip: !existsSync(folder) && `${name} is not in $TOLLBOX_TEST_DATA` };
}

test("each tool's example works, and a pure tool's dry run is its true answer", async () => {
  const { tools } = (await stack.http.get("/exec/tools")).json;
  assert.equal(tools.length, 10);
  for (const { name, example } of tools) {
    // Its example names an outside host, so http-get.test.ts covers it.
    if (name === "http_get") continue;
    const dry = await post(name, example, true);
    expectResult(dry, { tool: name, status: "completed", dryRun: true });
    if (name === "mock_api_call") continue;
    expectResult(await post(name, example, false), { dryRun: false, result: dry.json.result });
  }
  const real = await post("mock_api_call", { url: stack.about.gatewayUrl }, false);
  expectProblem(real, 400, "invalid_request", /dryRun/);
});

test("a tool that cannot do its work says why, with a receipt", async () => {
  const request = { tool: { name: "math_compute", args: { expression: "9^9^9^9" } } };
  const reply = await stack.internal.post("/exec/tool", request);
  expectResult(reply, { status: "failed" });
  expectFields(reply.json.result, { output: null, exitCode: 1, error: /too large/ });
  const { outcome } = await stack.verify(request, reply, "math_compute");
  expectFields(outcome, { exitCode: 1 });
});

test("schema_validate names each error, and reads numbers and patterns as JSON does", async () => {
  const properties = { "a/b": { items: { pattern: "^\\d+$" } }, price: { multipleOf: 0.01 } };
  const { output } = await validate({ properties }, { "a/b": ["1", "2\n", "٣"], price: 19.99 });
  assert.equal(output.valid, false);
  assert.equal(output.errors.map(({ path }) => path).join(), "/a~1b/1,/a~1b/2");
  assert.match(output.errors[0].message, /does not match/);
  expectFields((await validate({ items: [{ type: "null" }] }, [1])).output, { valid: false });
  const many = (await validate({ items: { type: "null" } }, Array(500).fill(1))).output;
  assert.deepEqual([many.errors.length, many.truncated], [100, true]);
});

test("schema_validate fetches nothing, and fails on a schema that it cannot use", async (t) => {
  let connections = 0;
  const server = createServer().on("connection", () => connections++);
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  t.after(() => server.close());
  const $ref = `http://127.0.0.1:${server.address().port}/schema.json`;
  expectFields(await validate({ $ref }, 1), { exitCode: 1, error: /nothing is fetched/ });
  assert.equal(connections, 0);
  expectFields(await validate({ type: "text" }, 1), { error: /not valid at '\/type'/ });
  expectFields(await validate({ $ref: "#" }, 1), { error: /without end/ });
  const slow = await validate({ pattern: "^(a+)+$" }, `${"a".repeat(60)}!`);
  expectFields(slow, { exitCode: 1, error: /out of time/ });
});

const jsonSuite = testSet("json-test-suite");
test("json_parse gives JSONTestSuite's verdicts", { skip: jsonSuite.skip }, async (t) => {
  const folder = join(jsonSuite.folder, "test_parsing");
  const names = readdirSync(folder);
  for (const name of names) {
    // Latin-1 carries each byte as it is, so that bad UTF-8 reaches the gateway, which refuses it.
    const json = readFileSync(join(folder, name), "latin1");
    const request = JSON.stringify({ tool: { name: "json_parse", args: { json } } });
    const body = Buffer.from(request, "latin1");
    const reply = await stack.internal.send("/exec/tool", { method: "POST", body });
    const valid = name.startsWith("y_") && !name.includes("duplicated_key");
    if (!valid && reply.status === 400) assert.match(reply.json.detail, /UTF-8/, name);
    else assert.equal(reply.json.status, valid ? "completed" : "failed", name);
  }
  assert.ok(names.length > 250);
  t.diagnostic(`${names.length} files`);
});

// A number keeps its literal, so that 1.0 is not sent as 1.
const keepLiterals = (_, value, { source }) =>
  typeof value === "number" ? JSON.rawJSON(source) : value;

// These name a file of the suite's server, which they do not define themselves.
const needsRemote = (file, { description }) =>
  file === "refRemote.json" ||
  file === "vocabulary.json" ||
  /^(strict-tree schema|tests for implementation dynamic|\$ref and \$dynamicAnchor are indep|\$ref to \$dynamicRef finds detached)/.test(
    description,
  );

function* schemaCases(root) {
  for (const draft of ["2020-12", "7"]) {
    const folder = join(root, "tests", `draft${draft}`);
    for (const file of readdirSync(folder).sort()) {
      for (const group of JSON.parse(readFileSync(join(folder, file), "utf8"), keepLiterals)) {
        if (needsRemote(file, group)) continue;
        for (const { description, data, valid } of group.tests) {
          const name = `${draft} ${file}: ${group.description}: ${description}`;
          yield { name, draft, schema: group.schema, data, valid };
        }
      }
    }
  }
}

const schemaSuite = testSet("json-schema-test-suite");
const options = { skip: schemaSuite.skip, timeout: 3_600_000 };
test("schema_validate gives the JSON Schema Test Suite's verdicts", options, async (t) => {
  const step = process.env.TOLLBOX_TEST_LONG ? 1 : 50;
  const cases = [...schemaCases(schemaSuite.folder)].filter((_, index) => index % step === 0);
  const wrong = [];
  const queue = cases.values();
  const work = async () => {
    for (const { name, draft, schema, data, valid } of queue) {
      const { output, error } = await validate(schema, data, draft);
      if (output?.valid !== valid) wrong.push(`${name}: ${error ?? "wrong verdict"}`);
    }
  };
  await Promise.all([work(), work()]);
  t.diagnostic(`${cases.length - wrong.length} of ${cases.length} right`);
  assert.ok(cases.length > 2000 / step);
  assert.deepEqual(wrong, []);
});
