import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, type TestContext } from "node:test";

import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";

import { patienceMs } from "./wait.ts";

const executablePath =
  process.env.TOLLBOX_CHROMIUM ||
  (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find((path) => existsSync(path));

/** A reason to skip, or false. */
export const noBrowser =
  !executablePath && "install Chromium (apt-get install chromium), or set TOLLBOX_CHROMIUM";

const args = [
  // No other name or address resolves, so nothing can leave loopback.
  "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  "--no-proxy-server",
  "--disable-quic",
  "--disable-gpu",
];

let browser: Promise<Browser> | undefined;
after(async () => (await browser)?.close());

/**
 * Opens a page with storage of its own. Its test fails if a script throws, the page's content
 * policy blocks anything, or it asks for a URL that is not under one of `origins`.
 */
export async function openPage(
  test: TestContext,
  origins: string[],
  options: BrowserContextOptions = {},
): Promise<Page> {
  browser ??= chromium.launch({ executablePath, args, timeout: patienceMs });
  const context = await (await browser).newContext(options);
  context.setDefaultTimeout(patienceMs);
  const page = await context.newPage();
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (/Content.Security.Policy|Trusted/i.test(message.text())) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (!origins.includes(new URL(request.url()).origin)) faults.push(request.url());
  });
  test.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${origins[0]}/`);
  return page;
}
