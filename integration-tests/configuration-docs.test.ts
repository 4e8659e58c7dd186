// docs/configuration.md against the programs themselves. Given a key that it does not know, each
// lists the keys that it reads in that place.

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

async function keysReadIn(section) {
  const keys = [];
  for (let paths = [[section]]; paths.length > 0; ) {
    const complaints = await complaintsAbout(section, paths);
    const about = (path, end) => complaints.find((line) => line.includes(` ${path.join(".")}${end}`));
    paths = paths.flatMap((path) => {
      const listed = about([...path, any], " is not a known key")?.split("the keys here are ")[1];
      if (listed) return listed.split(", ").map((key) => [...path, key]);
      if (about([...path, any], "")) return [[...path, any]];
      const isGiven = path.length === 2 && needs[section]?.[section][path[1]];
      const isLeaf = isGiven || complaints.some((line) => line.includes(`${path.join(".")} must be a`));
      assert.ok(isLeaf, `${path.join(".")} is neither a value nor a section:\n${complaints.join("\n")}`);
      keys.push(path.join("."));
      return [];
    });
  }
  return keys;
}

/** Each key of the index, with the page that its row links to, if any. */
function readIndex() {
  return readPage("docs/configuration.md").split(/^## /m).slice(1).flatMap((part) => {
    const heading = part.split("\n")[0];
    const sections = heading === "Every service" ? services : (heading.match(/(?<=`)\w+(?=`)/g) ?? []);
    const rows = part.split("\n").filter((line) => line.startsWith("| `"));
    return rows.flatMap((row) => {
      const page = /\]\((\S+?\.md)/.exec(row)?.[1];
      const keys = [...row.split("|")[1].matchAll(/`([^`]+)`/g)].map(([, key]) => key);
      return sections.flatMap((section) => keys.map((key) => ({ key: `${section}.${key}`, page })));
    });
  });
}

const index = readIndex();

test("the index has every key that is read, and no other", async () => {
  const read = (await Promise.all([...services, "local"].map(keysReadIn))).flat();
  // The page says once that a secret's NAME_file has a twin, NAME_env.
  const wanted = read.filter((key) => !(key.endsWith("_env") && read.includes(key.replace(/env$/, "file"))));
  const listed = index.map(({ key }) => key);
  assert.ok(wanted.length > 80);
  assert.deepEqual(
    { undocumented: wanted.filter((key) => !listed.includes(key)), unread: listed.filter((key) => !read.includes(key)) },
    { undocumented: [], unread: [] },
  );
});

test("the top level has nothing but `payments` and those sections", async () => {
  const [complaint] = await complaintsAbout("top", [[]]);
  assert.deepEqual(complaint.split("the keys here are ")[1].split(", "), [...services, "local", "payments"].sort());
});

test("each key is explained on the page that the index names", () => {
  const unexplained = index.filter(({ key, page }) => {
    const word = key.replace(`.${any}`, "").split(".").at(-1).replace(/_file$/, "");
    return page && !new RegExp(`[\`. {]${word}(_file)?[\`:]`).test(readPage(`docs/${page}`));
  });
  assert.deepEqual(unexplained, []);
});
