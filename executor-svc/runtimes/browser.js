// Starts Chromium, and visits one page with it for operations/browser.
//
// Its first line of input is the script, as a JSON string. It answers on standard output that the
// script does not compile, or that the browser has started. The second line is the visit. It leaves
// the report, the screenshot and the PDF in /tmp/browser.
(async () => {
  const fs = require("node:fs");
  const path = require("node:path");
  const readline = require("node:readline");
  const { format, stripVTControlCharacters } = require("node:util");

  const folder = "/tmp/browser";
  const maxTextBytes = 1 << 20;
  const maxLineBytes = 4096;
  const maxMessages = 200;
  // How the proxy's refusals start.
  const refusal = "tollbox: ";

  const report = { console: [] };

  function cut(text, maxBytes) {
    const bytes = Buffer.from(text);
    if (bytes.length > maxBytes) report.truncated = true;
    // As a stream, it holds back a character that is cut in two.
    return new TextDecoder().decode(bytes.subarray(0, maxBytes), { stream: true });
  }

  function log(type, text) {
    if (report.console.length < maxMessages) report.console.push({ type, text: cut(text, maxLineBytes) });
    else report.truncated = true;
  }

  // The first failure is the cause of the rest.
  function fail(error) {
    report.error ??= cut(stripVTControlCharacters(String(error)).trim() || "Error", maxLineBytes);
  }

  function findChromium() {
    const names = ["chromium-headless-shell", "chromium", "chromium-browser"];
    const folders = process.env.PATH.split(":");
    return names.flatMap((name) => folders.map((each) => path.join(each, name))).find(fs.existsSync);
  }

  // Gives whether the work ended by then.
  function endsBy(deadline, work) {
    const late = new Promise((resolve) => setTimeout(resolve, deadline - performance.now(), false));
    return Promise.race([work.then(() => true), late]);
  }

  function answer(verdict) {
    fs.writeSync(1, JSON.stringify(verdict) + "\n");
  }

  function compile(source) {
    try {
      return new (async () => {}).constructor("page", "console", source);
    } catch (error) {
      fail(error);
      answer({ error_type: "syntax_error", error: report.error });
      process.exit(1);
    }
  }

  async function openPage() {
    const browser = await require("playwright-core").chromium.launch({
      executablePath: findChromium(),
      // Chromium's own sandbox needs namespaces, which a job may not make. It is inside ours.
      chromiumSandbox: false,
      // Only the sandbox's own names go around the proxy, and not all of 127.0.0.0/8.
      proxy: { server: process.env.http_proxy, bypass: `<-loopback>,${process.env.no_proxy}` },
      handleSIGTERM: false,
    });
    const page = await browser.newPage();
    // The visit has one deadline for all of its steps.
    page.setDefaultTimeout(0);
    return page;
  }

  function watch(page) {
    page.on("console", (message) => log(message.type(), message.text()));
    page.on("pageerror", (error) => log("error", `Uncaught ${error}`));
    page.on("response", (response) => {
      const request = response.request();
      if (!request.isNavigationRequest() || request.frame() !== page.mainFrame()) return;
      report.httpStatus = response.status();
      // Or the refusal would pass for the site's own page.
      if (response.statusText().startsWith(refusal)) fail(response.statusText().slice(refusal.length));
    });
  }

  async function act(page, visit, script) {
    await page.setViewportSize({ width: visit.width, height: visit.height });
    if (visit.url) await page.goto(visit.url + visit.fragment);
    if (visit.html) await page.setContent(visit.html);
    if (report.error) return;
    const types = { log: "log", info: "info", debug: "debug", warn: "warning", error: "error" };
    const own = Object.entries(types).map(([name, type]) => [name, (...parts) => log(type, format(...parts))]);
    const returned = await script(page, { ...console, ...Object.fromEntries(own) });
    // slice() can leave half a character, which is no JSON text.
    const result = JSON.stringify(returned, (_, value) => (typeof value === "string" ? value.toWellFormed() : value));
    if (Buffer.byteLength(result ?? "") > maxTextBytes) throw new RangeError("the script's result is over 1 MiB");
    report.result = result;
  }

  async function capture(page, visit) {
    const outputs = {
      // A document that is not HTML, such as an SVG file, has no body.
      text: () => page.evaluate("document.body?.innerText ?? document.documentElement?.textContent ?? ''"),
      html: () => page.content(),
      screenshot: () => page.screenshot({ fullPage: visit.fullPage }),
      // Last, since it lays the page out anew.
      pdf: () => page.pdf({ printBackground: true }),
    };
    report.url = cut(page.url(), 4 * maxLineBytes);
    report.title = cut(await page.title().catch(() => ""), maxLineBytes);
    for (const [name, take] of Object.entries(outputs)) {
      if (!visit.outputs.includes(name)) continue;
      try {
        const output = await take();
        if (Buffer.isBuffer(output)) fs.writeFileSync(path.join(folder, name), output);
        else report[name] = cut(output, maxTextBytes);
      } catch (error) {
        // A part of one is useless, and may have filled the disk.
        fs.rmSync(path.join(folder, name), { force: true });
        fail(error);
      }
    }
  }

  fs.writeSync(1, "ready\n");
  const lines = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  // A syntax error is free, so it comes before the costly part.
  const script = compile(JSON.parse((await lines.next()).value));
  const page = await openPage();
  watch(page);
  fs.mkdirSync(folder);
  // A script may forget an await.
  process.on("uncaughtException", fail);
  answer({ accepted: true });

  const visit = JSON.parse((await lines.next()).value);
  const deadline = performance.now() + visit.timeout_ms;

  let interrupted = "";
  const acting = act(page, visit, script).catch((error) => (report.timedOut ? (interrupted = String(error)) : fail(error)));
  if (!(await endsBy(deadline, acting))) {
    report.timedOut = true;
    fail(`The page and the script did not finish in ${visit.timeout_ms} ms.`);
  }
  if (!(await endsBy(deadline + visit.capture_ms, capture(page, visit)))) {
    report.timedOut = true;
    fail("The page stopped answering before its outputs were taken.");
  }
  // Closing the page fails the step that was waiting, whose error says for what.
  if (report.timedOut) await endsBy(performance.now() + 1000, Promise.allSettled([page.close(), acting]));
  const steps = /\nCall log:.*/s.exec(stripVTControlCharacters(interrupted));
  if (steps) report.error += cut(steps[0].trimEnd(), maxLineBytes);
  fs.writeFileSync(path.join(folder, "report"), JSON.stringify(report));
  process.exit(0);
})().catch((error) => {
  // Of a failed launch, only what Chromium said: the rest is its long command line.
  console.error(/\[err\] (.*)/.exec(error)?.[1] ?? String(error));
  process.exit(1);
});
