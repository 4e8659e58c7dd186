// docs/configuration.md against the programs themselves. Given a key that it does not know, each
// lists the keys that it reads in that place. Given a mapping for a value, it names the default.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { mergeConfigs } from "./harness/config.ts";
import { output, run, services, tollbox } from "./harness/index.ts";
import { readPage } from "./harness/manual.ts";

const folder = mkdtempSync(join(tmpdir(), "tollbox-"));
after(() => rmSync(folder, { recursive: true }));
// Where the operator chooses the names, this one stands for them.
const any = "NAME";
// Without its key, the ledger does not read those that are about changing it.
const logKey = join(folder, "log.key");
await output(tollbox, ["log", "keygen", logKey, "--origin", "tollbox.example/log"]);
const needs = { ledger: { ledger: { log_key_file: logKey } } };

/** What the section's program says to an unknown key below each of these paths. */
async function complaintsAbout(section, paths) {
  const nested = (path) => path.reduceRight((inner, key) => ({ [key]: inner }), { [any]: { [any]: 1 } });
  const file = join(folder, `${section}.yaml`);
  writeFileSync(file, JSON.stringify(mergeConfigs(...paths.map(nested), needs[section] ?? {})));
  const { stderr } = services.includes(section)
    ? await run(`${tollbox}-${section}`, ["--config", file])
    : await run(tollbox, ["up", "--config", file, "--data", join(folder, "data")]);
  return stderr.split(/\n|\\u000a|\\n|"}/);
}

/** Each key that the section's program reads, with its default if it has one. */
async function keysReadIn(section) {
  const keys: [string, string | undefined][] = [];
  for (let paths = [[section]]; paths.length > 0; ) {
    const complaints = await complaintsAbout(section, paths);
    const about = (path, end) => complaints.find((line) => line.includes(` ${path.join(".")}${end}`));
    paths = paths.flatMap((path) => {
      const listed = about([...path, any], " is not a known key")?.split("the keys here are ")[1];
      if (listed) return listed.split(", ").map((key) => [...path, key]);
      if (about([...path, any], "")) return [[...path, any]];
      const isGiven = path.length === 2 && needs[section]?.[section][path[1]];
      const complaint = complaints.find((line) => line.includes(`${path.join(".")} must be a`));
      assert.ok(isGiven || complaint, `${path.join(".")} is neither a value nor a section:\n${complaints.join("\n")}`);
      keys.push([path.join("."), complaint?.split("single value, such as ")[1]]);
      return [];
    });
  }
  return keys;
}

/** From each key on the page to the text in its "Default" column. */
function readTables() {
  const entries = readPage("docs/configuration.md").split(/^## /m).slice(1).flatMap((part) => {
    const heading = part.split("\n")[0];
    const sections = heading === "Every service" ? services : (heading.match(/(?<=`)\w+(?=`)/g) ?? []);
    return [...part.matchAll(/^\| (`.*?`) \| (.*?) \|/gm)].flatMap(([, cell, stated]) => {
      const keys = cell.replaceAll("`", "").split(", ");
      return sections.flatMap((section) => keys.map((key): [string, string] => [`${section}.${key}`, stated]));
    });
  });
  const tables = new Map(entries);
  assert.equal(tables.size, entries.length, "a key stands twice");
  return tables;
}

const documented = readTables();
const read = new Map((await Promise.all([...services, "local"].map(keysReadIn))).flat());
// The page says once that a secret's NAME_file has a twin, NAME_env.
for (const key of read.keys()) if (key.endsWith("_env") && read.has(key.replace(/env$/, "file"))) read.delete(key);

test("the page has every key that is read, and no other", () => {
  assert.ok(read.size > 80);
  assert.deepEqual([...documented.keys()].sort(), [...read.keys()].sort());
});

test("the page gives each key the default that its program has", () => {
  // These depend on the machine or on other keys, and the page says how.
  const computed = /\.(public_url|store\.max_mib|token\.\w+|contracts\.\w+|keys\.NAME\.(network|limits\.timeout))$|^(executor\.(memory_mib|slots|slots_per_caller|sessions|pool)|local\.log_origin)$/;
  const wrong = [...read].flatMap(([key, actual]) => {
    const stated = documented.get(key);
    const agrees = actual
      ? stated === `\`${actual}\`` || (stated === "computed" && computed.test(key))
      : ["none", "required", "computed", "from `up`"].includes(stated);
    return agrees ? [] : `${key}: the page has ${stated}, and the program ${actual ?? "none"}`;
  });
  assert.deepEqual(wrong, []);
});

test("the top level has nothing but `payments` and those sections", async () => {
  const [complaint] = await complaintsAbout("top", [[]]);
  assert.deepEqual(complaint.split("the keys here are ")[1].split(", "), [...services, "local", "payments"].sort());
});
