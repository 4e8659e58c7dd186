// What holds for every `tollbox` command, including any that is added.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { programFolder, waitFor } from "./harness/index.ts";
import { blocksOf, examplesIn, helpOfCommands, linesOf, pages, readPage } from "./harness/manual.ts";

const helps = await helpOfCommands();
const names = [...helps.keys()].sort((a, b) => b.length - a.length);

test("docs/cli.md lists every command", () => {
  const rows = readPage("docs/cli.md").split("\n").filter((line) => line.startsWith("| `tollbox"));
  const listed = [...rows.join().matchAll(/`tollbox ([a-z-]+ )?([a-z\\|-]+)`/g)].flatMap(
    ([, group = "", words]) => words.split("\\|").map((word) => group + word),
  );
  assert.ok(names.length > 20);
  assert.deepEqual(names.filter((name) => !listed.includes(name)), []);
});

test("each command that --help or the manual shows exists, with its options", () => {
  const shown = [
    ...[...helps.values()].flatMap(examplesIn),
    ...pages.flatMap((page) => blocksOf(page, "sh|bash").flatMap(linesOf)),
  ].flatMap((line) => [...line.replace(/'[^']*'|sudo -iu tollbox/g, "").matchAll(/(?:^|\s|\$\()tollbox ([a-z][^|;&#)]*)/g)]);
  assert.ok(shown.length > 60);
  for (const [line, words] of shown) {
    const name = names.find((name) => `${words} `.startsWith(`${name} `));
    assert.ok(name, `no such command: ${line}`);
    for (const [option] of words.split(" -- ")[0].matchAll(/(?<= )--?[a-z][a-z-]*/g)) {
      assert.match(helps.get(name), new RegExp(` ${option}[ ,]`), `no such option: ${line}`);
    }
  }
});

test("against a gateway that never answers, each shows progress or ends in JSON", async (context) => {
  const silent = createServer((socket) => socket.on("error", () => {}).resume());
  await once(silent.listen(0, "127.0.0.1"), "listening");
  const address = `127.0.0.1:${silent.address().port}`;
  const cwd = mkdtempSync(join(tmpdir(), "tollbox-"));
  context.after(() => (silent.close(), rmSync(cwd, { recursive: true })));
  writeFileSync(join(cwd, "script.py"), "");
  const env = {
    PATH: `${programFolder}:${process.env.PATH}`,
    TOLLBOX_PROGRESS: "on",
    TOLLBOX_URL: `http://${address}`,
    TOLLBOX_ADMIN: address,
    TOLLBOX_ADMIN_KEY: "a-key",
    JOB_ID: "a-job",
  };

  async function tryFirstExample(name) {
    const example = examplesIn(helps.get(name)).find((line) => line.trim().startsWith(`tollbox ${name}`));
    // No example may name another gateway than the silent one.
    const words = example.split(/ [>|#] /)[0].replace(/ --(url|admin) \S+/g, "").trim();
    const inJson = words.replace(`tollbox ${name}`, "$& --json");
    const child = spawn("bash", ["-c", `exec ${inJson}`], { cwd, env, stdio: ["ignore", "pipe", "pipe"] });
    const printed = { stdout: "", stderr: "", ended: false };
    for (const stream of ["stdout", "stderr"]) child[stream].on("data", (text) => (printed[stream] += text));
    const closed = once(child, "close").then(() => (printed.ended = true));
    const waits = () => /\.\.\. \d+ s\n/.test(printed.stderr);
    await waitFor(`a word from ${words}`, () => printed.ended || waits()).finally(() => child.kill());
    await closed;
    if (!waits()) assert.doesNotThrow(() => JSON.parse(printed.stdout), `${words}: ${printed.stderr}`);
    return waits() ? name : [];
  }

  // These two serve until they are stopped.
  const tried = names.filter((name) => name !== "up" && name !== "mcp");
  const waited = (await Promise.all(tried.map(tryFirstExample))).flat();
  for (const name of ["run", "call", "doctor", "jobs", "keys list"]) assert.ok(waited.includes(name), name);
});
