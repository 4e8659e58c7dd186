// `tollbox run`, from a shell.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { expectCharges, expectFields, useStack } from "./harness/index.ts";
import { shell } from "./harness/shell.ts";

const stack = await useStack();
const read = (name) => readFileSync(join(stack.folder, name));

/** A new wallet, and a shell in which `tollbox` pays from it. */
async function buyer() {
  const wallet = await stack.wallet();
  const variables = { TOLLBOX_WALLET_KEY: wallet.key };
  return { wallet, sh: (script) => shell(stack.folder, script, { variables }) };
}

test("a script gets its arguments, and its streams and exit code come back apart", async () => {
  const { wallet, sh } = await buyer();
  stack.file("my script.py", "import sys\nprint(sys.argv[1:], end='')\nsys.exit('no')");
  stack.file("app.js", "console.log(process.argv.slice(2).join()); process.exit(42)");

  expectFields(await sh(`tollbox run 'my script.py' "it's" --max 0.01 -- --json '$HOME' ''`), {
    exitCode: 1,
    stdout: `["it's", '--json', '$HOME', '']`,
    stderr: "no\nPaid $0.01 on base-sepolia.\n",
  });
  expectFields(await sh("tollbox run app.js a é"), { exitCode: 42, stdout: "a,é\n" });
  await expectCharges(wallet, 1, 1);
});

test("after -- many words are a program's, and one is a line for the shell", async () => {
  const { sh } = await buyer();
  expectFields(await sh("tollbox run -- echo '$USER;' '*'"), { exitCode: 0, stdout: "$USER; *\n" });
  const line = `B=2 tollbox run -e A=1=1 -e B -- 'echo $A$B | tr 1 3'`;
  expectFields(await sh(line), { exitCode: 0, stdout: "3=32\n" });
  const { stdout, exitCode } = await sh("tollbox run --json -- 'echo hi; exit 3'");
  expectFields({ ...JSON.parse(stdout), exitCode }, { stdout: "hi\n", charged: true, exitCode: 3 });
});

test("files, standard input and artifacts keep every byte, and the receipt verifies", async () => {
  const { sh } = await buyer();
  const bytes = randomBytes(300_000);
  writeFileSync(join(stack.folder, "noise"), bytes);

  const script = `mkdir -p in/deep && cp noise in/deep/
    cat noise | tollbox run -f in -a made/both -a absent --out results --save job.json \\
      -- 'mkdir made; cat in/deep/noise - > made/both; ls -A'
    tollbox verify job.json >/dev/null
    echo text | tollbox run -- cat
    echo text | tollbox run --no-stdin -- cat
    tollbox run --gvisor -- cat < noise > echoed`;

  const stderr = /absent was not returned[^]*Saved results\/made\/both/;
  expectFields(await sh(script), { exitCode: 0, stdout: "in\nmade\ntext\n", stderr });
  assert.ok(read("results/made/both").equals(Buffer.concat([bytes, bytes])));
  assert.ok(read("echoed").equals(bytes));
});

test("a limit is named, and a reader that leaves costs no artifact", async () => {
  const { sh } = await buyer();
  const stopped = await sh("tollbox run --timeout 1s -- sleep 30");
  expectFields(stopped, { exitCode: 124, stderr: /limit on wall_time/ });
  const cut = await sh("tollbox run -a kept -- 'echo safe > kept; seq 100000' | head -1");
  expectFields(cut, { exitCode: 0, stdout: "1\n" });
  assert.equal(String(read("kept")), "safe\n");
});

test("what cannot work is refused with 125, before any money moves", async () => {
  const { wallet, sh } = await buyer();
  stack.file("precious", "mine");
  for (const [words, stderr] of [
    ["", /say what to run/],
    ["uname", /there is no file uname; .* -- COMMAND/],
    ["precious", /cannot tell what runs/],
    ["--max 0.005 -- true", /over the cap of \$0\.005/],
    ["-a precious -- 'echo theirs > precious'", /exists; give --force/],
    ["-a ../outside -- true", /below the job's/],
    ["-f /dev/zero -- true", /passes 1 MiB/],
    ["-e UNSET_NAME -- true", /NAME=VALUE/],
    ["--timeout 5 -- true", /with its unit/],
    ["--timeout 1h -- true", /must be at most/],
    ["--image none -- true", /image must be one of/],
    ["--gvisor -e A=1 -- true", /takes no --env/],
  ]) {
    expectFields(await sh(`tollbox run ${words}`), { exitCode: 125, stdout: "", stderr });
  }
  assert.equal(stack.runs, 0);
  await expectCharges(wallet);
  assert.equal(String(read("precious")), "mine");
});

test("on a terminal, a slow job shows progress, and its output cannot steer the screen", async () => {
  const { sh } = await buyer();
  stack.file("slow.sh", String.raw`sleep 2; printf 'a\033[2Jb\n'`);
  const { stdout } = await sh("script --quiet --return --command 'tollbox run slow.sh' /dev/null");
  assert.match(stdout, /Waiting for the reply\.\.\. \d+ s\r/);
  assert.ok(stdout.includes("\x1b[Ka\\u001b[2Jb\r\n"), JSON.stringify(stdout));
});
