// Waits for code, and runs it as `node -e` would. Its input is framed as run_code.py describes.
(() => {
  const fs = require("node:fs");
  const vm = require("node:vm");

  function readExactly(count) {
    const data = Buffer.alloc(count);
    for (let filled = 0; filled < count; ) {
      filled += fs.readSync(0, data, filled, count - filled) || process.exit(1);
    }
    return data.toString();
  }

  function run(code) {
    let script;
    try {
      script = new vm.Script(code, {
        filename: "[eval]",
        importModuleDynamically: vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER,
      });
    } catch {
      return runAsModule(code);
    }
    script.runInThisContext();
  }

  // For `import` and top-level `await`. The module is named as if it were in the working directory,
  // so that its imports are resolved from there. `require` stays a global.
  function runAsModule(code) {
    const url = require("node:url").pathToFileURL("[eval].mjs").href;
    const hooks = require("node:module").registerHooks({
      resolve: (name, context, next) =>
        name === url ? { url, shortCircuit: true } : next(name, context),
      load(name, context, next) {
        if (name !== url) return next(name, context);
        hooks.deregister();
        return { format: "module", source: code, shortCircuit: true };
      },
    });
    // As Node does when a top-level await never ends.
    const unsettled = (status) => void (process.exitCode = status || (process.exitCode ?? 13));
    process.once("beforeExit", unsettled);
    import(url).finally(() => process.off("beforeExit", unsettled));
  }

  // Node calls the loader above experimental, which is no concern of the code's.
  const { emitWarning } = process;
  process.emitWarning = (warning, ...rest) =>
    String(warning).includes("USE_MAIN_CONTEXT") || emitWarning(warning, ...rest);
  // Otherwise process.exit() would drop what a full pipe has not yet taken.
  for (const stream of [process.stdout, process.stderr]) stream._handle.setBlocking(true);
  // Otherwise child_process.fork() would run this script again.
  process.execArgv = [];

  fs.writeSync(1, "ready\n");
  const [count, ...parts] = readExactly(Number(readExactly(10))).split("\0");
  process.argv.push(...parts.splice(0, Number(count)));
  run(parts.join("\0"));
})();
