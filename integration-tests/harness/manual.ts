import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { output, tollbox } from "./programs.ts";
import { checkout } from "./shell.ts";

/** Paths from the top of the checkout. */
export const pages = [
  "README.md",
  ...globSync("docs/**/*.md", { cwd: checkout }),
];

export const readPage = (page: string): string => readFileSync(join(checkout, page), "utf8");

/** The code blocks in one of the languages, such as "sh|bash". */
export function blocksOf(page: string, languages: string): string[] {
  const pattern = new RegExp(`^\`\`\`(?:${languages})\n([^]*?)^\`\`\`$`, "gm");
  return [...readPage(page).matchAll(pattern)].map(([, block]) => block ?? "");
}

/** A shell script's lines, with those that end in a backslash joined to the next. */
export const linesOf = (script: string): string[] => script.replace(/\\\n\s*/g, "").trim().split("\n");

/** From each command's whole name, such as "keys create", to its --help. */
export async function helpOfCommands(...group: string[]): Promise<Map<string, string>> {
  const help = await output(tollbox, [...group, "--help"]);
  const found = new Map(help.includes("--json") ? [[group.join(" "), help]] : []);
  const listed = /^SUBCOMMANDS:\n((?: .*\n)+)/m.exec(help)?.[1] ?? "";
  for (const [, name = ""] of listed.matchAll(/^ {2}(\S+)/gm)) {
    for (const [inner, text] of await helpOfCommands(...group, name)) found.set(inner, text);
  }
  return found;
}

export const examplesIn = (help: string): string[] => linesOf(help.split("Examples:\n")[1] ?? "");

/** The page's block of shell commands that has these words. */
export function commandsIn(page: string, words: string): string {
  const block = blocksOf(page, "sh").find((each) => each.includes(words));
  assert.ok(block, `${page} no longer says ${words}`);
  return block;
}
