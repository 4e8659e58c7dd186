// Every reference to the manual, from its own pages and from the rest of the checkout, leads somewhere.

import assert from "node:assert/strict";
import { existsSync, globSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { pages, readPage } from "./harness/manual.ts";
import { checkout, shell } from "./harness/shell.ts";

const proseOf = (page: string) => readPage(page).replace(/^ *```[^]*?^ *```/gm, "");

/** As GitHub makes them from the headings. */
const anchorsOf = (page: string) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-"));

const exists = (path: string, anchor?: string) =>
  existsSync(join(checkout, path)) && (!anchor || anchorsOf(path).includes(anchor));

const linksIn = (page: string) =>
  [...proseOf(page).replace(/`[^`]*`/g, "").matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(
    ([link, path, anchor]) => ({ link, path: path ? join(dirname(page), path) : page, anchor }),
  );

test("every link in a Markdown file leads to a file, and to a heading in it", () => {
  const files = new Set([...pages, ...globSync(["*.md", "*/*.md"], { cwd: checkout })]);
  const links = [...files].flatMap((page) => linksIn(page).map((link) => ({ page, ...link })));
  assert.ok(links.length > 100);
  assert.deepEqual(links.filter(({ path, anchor }) => !exists(path, anchor)).map(({ page, link }) => `${page}: ${link}`), []);
});

test("every page that source, a script or an alert names exists, with its heading", async () => {
  const { stdout, stderr } = await shell(checkout, String.raw`git grep -oE 'docs/[a-zA-Z/-]+\.md(#[a-z0-9_-]+)?' -- ':!*.md'`);
  const mentions = [...stdout.matchAll(/^.*:([^#\n]+)#?(.*)$/gm)];
  assert.ok(mentions.length > 30, stderr);
  assert.deepEqual(mentions.filter(([, path, anchor]) => !exists(path, anchor)).map(([line]) => line), []);
});

test("the index lists every page of the manual", () => {
  const listed = linksIn("docs/README.md").map(({ path }) => path);
  assert.deepEqual(pages.filter((page) => !page.endsWith("README.md") && !listed.includes(page)), []);
});
