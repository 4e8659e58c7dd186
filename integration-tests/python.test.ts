// The Python route: what code can do, and which of its failures are charged.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import {
  cent,
  expectCharges,
  expectFields,
  expectProblem,
  expectReplay,
  expectResult,
  runJobByGrpc,
  useStack,
} from "./harness/index.ts";

const stack = await useStack();

const operation = "tool_compute_sandbox";
const route = `/tools/${operation}/run`;
const run = (python_code: string, input_data?: unknown) =>
  stack.internal.post(route, { python_code, input_data });

async function expectValue(code: string, result: unknown, input?: unknown) {
  expectResult(await run(code, input), { success: true, result, error_type: null, error: null });
}

async function expectError(code: string, error_type: string, error: RegExp, more = {}) {
  expectResult(await run(code), { success: false, result: null, error_type, error, ...more });
}

test("a stock client pays 15 cents, and the receipt covers the reply", async () => {
  const wallet = await stack.wallet();
  const request = { python_code: "print('hi')\nresult = sum(input_data)", input_data: [1, 2] };
  const reply = await (await wallet.stockClient(stack.http)).post(route, request);
  expectResult(reply, { success: true, result: 3, stdout: "hi\n", charged: true });
  assert.equal(typeof reply.json.execution_time_ms, "number");
  await expectCharges(wallet, 15);
  expectFields(await stack.verify(request, reply, operation), { launcher: "zygote", network: false });
});

test("the twelve modules are loaded, and those that import others work", async () => {
  const code = `result = [math.isqrt(17), json.loads("[]"), re.sub("a", "b", "aa"),
    statistics.median([3, 1, 2]), len(list(itertools.permutations("abc"))),
    functools.reduce(max, [1, 5]), collections.Counter("aab")["a"], decimal.Decimal("0.1") * 3,
    datetime.datetime.strptime("2024-02-29", "%Y-%m-%d").day, random.choice([7]),
    hashlib.md5(b"").hexdigest()[:4], base64.b64encode(b"x"), input_data]`;
  await expectValue(code, [4, [], "bb", 2, 6, 5, 2, "0.3", 29, 7, "d41d", "eA==", null]);
});

test("random values differ from job to job", async () => {
  const draw = async () => (await run("result = random.random()")).json.result;
  const [first, second] = [await draw(), await draw()];
  assert.equal(typeof first, "number");
  assert.notEqual(first, second);
});

test("integers keep all their digits, both ways", async () => {
  assert.match((await run("result = 2**100")).text, /"result":1267650600228229401496703205376,/);
  assert.ok((await run("result = 10**5000")).text.includes(`"result":1${"0".repeat(5000)},`));
  const body = `{"python_code": "result = input_data + 1", "input_data": 9007199254740992123}`;
  assert.match((await stack.internal.post(route, body)).text, /"result":9007199254740992124,/);
});

test("a result becomes sensible JSON", async () => {
  await expectValue("x = 1", null);
  await expectValue(
    String.raw`result = [{3, 1, 2}, (1, (2,)), decimal.Decimal("1.10"), datetime.date(2024, 1, 2),
      datetime.timedelta(minutes=1), b"text", b"\xff", math.nan, -math.inf, range(2), "\ud800é",
      {1: "a", None: "b", (1, 2): "c"}, 1j]`,
    [
      ...[[1, 2, 3], [1, [2]], "1.10", "2024-01-02", 60, "text", "/w==", "NaN", "-Infinity"],
      ...[[0, 1], "\ufffdé", { 1: "a", null: "b", "[1, 2]": "c" }, "1j"],
    ],
  );
  await expectError("result = []\nresult.append(result)", "runtime_error", /holds itself/);
  await expectError("result = 'x' * 2**20", "runtime_error", /over 1 MiB/);
});

test("code and input work as people write them", async () => {
  await expectValue("\ufeffif __name__ == '__main__':\r\n\tresult = '€'\r\n", "€");
  await expectValue("result = re.findall('\\d', 'a1')\nexit()\nresult = 0", ["1"]);
  const padded = `${"# padding\n".repeat(26_000)}result = len(input_data)`;
  await expectValue(padded, 1_000_000, "x".repeat(1_000_000));
});

test("the filter judges the syntax tree", async () => {
  await expectValue(`result = "import os".split()  # eval(open)`, ["import", "os"]);
  await expectValue(`result = collections.namedtuple("Day", "open")(open=3).open`, 3);
  for (const line of [
    ...["import math", "from os import path", "open('f')", "eval('1')", "exec('')", "os.getcwd()"],
    ...["sys.exit()", "class A: pass", "().__class__", "__import__('os')", "f'{eval}'"],
  ]) {
    await expectError(`print(1)\n${line}`, "security_error", /\(line 2\)$/, { stdout: "" });
  }
});

test("an error gives its message and its line, and the output so far", async () => {
  await expectError("x = 1\nresult = (", "syntax_error", /never closed \(line 2\)$/);
  await expectError("print(1)\nreturn", "syntax_error", /outside function/, { stdout: "" });
  await expectError("x = '\0'", "syntax_error", /null bytes/);
  await expectError(`x = ${"-".repeat(100_000)}1`, "syntax_error", /nested too deeply/);
  const dividing = "def f():\n  return 1 / 0\nprint('a', end='')\nf()";
  const division = /^ZeroDivisionError: division by zero \(line 2\)$/;
  await expectError(dividing, "runtime_error", division, { stdout: "a" });
  await expectError("def f(): f()\nf()", "runtime_error", /^RecursionError/);
});

test("code that exhausts the compiler is a syntax error, and no fault of ours", async () => {
  const level = (depth: number) => ["try: pass", "finally:"].map((line) => " ".repeat(depth) + line);
  const nest = Array.from({ length: 18 }, (_, depth) => level(depth)).flat();
  const code = `${nest.join("\n")} x = [${"x, ".repeat(1000)}]`;
  await expectError(code, "syntax_error", /too complex to compile/);
});

test("limits: time, memory and output", async () => {
  const stopped = { stdout: "a", limitExceeded: "wall_time" };
  await expectError("print('a', end='')\nwhile 1: x = 1", "timeout_error", /5 seconds/, stopped);
  await expectError("x = b'x' * (900 << 20)", "runtime_error", /^MemoryError/);
  const cut = { success: true, stdout: "€".repeat(16_666), truncated: true, result: 1 };
  expectResult(await run("print('€' * 500000)\nresult = 1"), cut);
});

test("a request with no code is refused before any offer", async () => {
  expectProblem(await stack.http.post(route, { code: "1" }), 400, "invalid_request", /python_code/);
  expectFields((await stack.http.post(route, {})).json, { status: 402, amount: "0.15" });
});

test("the command line and gRPC reach it", async () => {
  const saved = stack.file("python.json", "");
  const request = { python_code: "result = 2**100" };
  const called = await stack.cli("call", operation, JSON.stringify(request), "--save", saved);
  assert.equal(called.exitCode, 0, called.stderr);
  assert.match(called.stdout, /"result": 1267650600228229401496703205376/);
  assert.equal((await stack.cli("verify", saved)).exitCode, 0);

  const { grpcAddress, internalApiKey } = stack.about;
  const key = { "x-api-key": internalApiKey };
  const { json } = await runJobByGrpc(grpcAddress, operation, { python_code: "result = 1" }, key);
  expectFields(json, { success: true, result: 1 });
});

for (const captureFirst of [false, true]) {
  const order = captureFirst ? "capturing first" : "running first";

  test(`${order}, rejected code gets a receipt and costs nothing`, async () => {
    if (captureFirst) await stack.restart({ gateway: { capture_first: true } });
    // Enough for one call, so a hold that was not released would refuse the next.
    const wallet = await stack.wallet(15);
    const client = await wallet.stockClient(stack.http);
    for (const [python_code, error_type] of [
      ["result = (", "syntax_error"],
      ["import os", "security_error"],
    ]) {
      const reply = await client.post(route, { python_code });
      expectResult(reply, { error_type, charged: false, paymentProtocol: "none" });
      assert.equal(reply.headers.get("payment-response"), null);
      const entry = await stack.verify({ python_code }, reply, operation);
      assert.deepEqual(entry.payment, { protocol: "none", amount: "0" });
    }

    const payment = await wallet.sign({ value: 15n * cent });
    const repeating = stack.http.with(payment).with({ "Idempotency-Key": randomUUID() });
    const first = await repeating.post(route, { python_code: "(" });
    expectReplay(await repeating.post(route, { python_code: "(" }), first);

    expectResult(await client.post(route, { python_code: "result = 1" }), { charged: true });
    await expectCharges(wallet, 15);
  });

  test(`${order}, code that started is charged whatever it reports`, async () => {
    const wallet = await stack.wallet();
    const client = await wallet.stockClient(stack.http);
    const raising = await client.post(route, { python_code: "raise SyntaxError('mine')" });
    expectResult(raising, { error_type: "runtime_error", error: /mine/, charged: true });

    // The filter lets this through, and descriptor 3 is where the sandbox's script reports.
    const python_code = String.raw`
random._os.write(3, b'{"error_type":"syntax_error","error":"forged"}\n')
random._os._exit(1)`;
    const forging = await client.post(route, { python_code });
    expectResult(forging, { error_type: "runtime_error", error: "forged", charged: true });
    await expectCharges(wallet, 15, 15);
  });
}

test("with the zygote off, each job starts its own Python", async () => {
  await stack.restart({ executor: { zygote: false } });
  const request = { python_code: "result = str(hash('a'))" };
  const [first, second] = [await stack.internal.post(route, request), await run(request.python_code)];
  expectFields(await stack.verify(request, first, operation), { launcher: "namespaces" });
  assert.notEqual(first.json.result, second.json.result);
});

test("it works the same under gVisor", async () => {
  await stack.restart({ executor: { launcher: "gvisor" } });
  const request = { python_code: "result = input_data * 2", input_data: 21 };
  const reply = await stack.internal.post(route, request);
  expectResult(reply, { result: 42 });
  expectFields(await stack.verify(request, reply, operation), { launcher: "gvisor" });
  await expectError("import os", "security_error", /import is not allowed/);
  await expectError("x = b'x' * (900 << 20)", "runtime_error", /^MemoryError/);
});
