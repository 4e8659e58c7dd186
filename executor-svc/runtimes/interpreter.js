// Runs one cell after another, as a browser's console would. guest/helpers/cell.h has the protocol.
// The arguments are the name to listen under, how many bytes a cell's results may hold, and the language.
{
  const fs = require("node:fs");
  const { Session } = require("node:inspector");
  const { stripTypeScriptTypes } = require("node:module");
  const { createServer } = require("node:net");
  const { text } = require("node:stream/consumers");
  const { inspect } = require("node:util");
  const { runInThisContext } = require("node:vm");

  const [name, maxResultBytes, language] = process.argv.splice(1);
  const maxErrorCharacters = 16000;
  const inspector = new Session();
  const bridge = Symbol.for("tollbox.cell");
  let executionCount = 0;
  let interrupt = () => {};

  // A new descriptor gets the lowest free number.
  const writeTo = (descriptor, path) => {
    fs.closeSync(descriptor);
    fs.openSync(path, "w");
  };
  const detach = () => [1, 2].forEach((descriptor) => writeTo(descriptor, "/dev/null"));

  // The inspector names values, and this fetches one.
  const valueOf = ({ objectId, value, unserializableValue }) => {
    inspector.post("Runtime.evaluate", { expression: "globalThis" }, (_, { result }) => {
      inspector.post("Runtime.callFunctionOn", {
        objectId: result.objectId,
        functionDeclaration: "function (value) { this[Symbol.for('tollbox.cell')] = value; }",
        arguments: [{ objectId, value, unserializableValue }],
      });
    });
    return globalThis[bridge];
  };

  // Only the inspector allows both a top-level await and declaring a name again, and only vm can
  // interrupt an endless loop.
  const evaluate = (code) =>
    new Promise((resolve, reject) => {
      interrupt = () => reject(Object.assign(new Error("The cell was interrupted."), { name: "Interrupt" }));
      const options = { expression: code, replMode: true, awaitPromise: true, objectGroup: "cell" };
      globalThis[bridge] = () =>
        inspector.post("Runtime.evaluate", options, (failure, answer) => {
          if (failure) interrupt();
          else if (answer.exceptionDetails) reject(valueOf(answer.result));
          else resolve([valueOf(answer.result)]);
        });
      try {
        runInThisContext("globalThis[Symbol.for('tollbox.cell')]()", { breakOnSigint: true });
      } catch {
        interrupt();
      }
    });

  // A console takes no import statement, and Node can require any module that does not await.
  const importStatement = /^[ \t]*import\s+(?:([\w$\s{},*]+?)\s*from\s*)?(["'][^"'\n]+["']);?/gm;
  const asRequire = (_, names = "", source) => {
    const [, first, all, named] = /^(?:([\w$]+)\s*,?\s*)?(?:\*\s*as\s+([\w$]+)|(\{[^]*\}))?/.exec(names);
    const module = `require(${source})`;
    const bindings = [
      first && `${first} = ${module}.default ?? ${module}`,
      all && `${all} = ${module}`,
      named && `${named.replaceAll(/\s+as\s+/g, ": ")} = ${module}`,
    ].filter(Boolean);
    return bindings.length > 0 ? `const ${bindings.join(", ")};` : `${module};`;
  };

  const run = async (source) => {
    const code = language === "typescript" ? stripTypeScriptTypes(source, { mode: "transform" }) : source;
    return evaluate(code).catch((thrown) => {
      // Only then, so that text which merely looks like one is left alone. None of the cell has run.
      if (!/^SyntaxError: Cannot use import statement.*$/.test(describe(thrown).traceback)) throw thrown;
      return evaluate(code.replace(importStatement, asRequire));
    });
  };

  // Gives a function that undoes it.
  const setVariables = (variables) => {
    const earlier = Object.keys(variables).map((variable) => [variable, process.env[variable]]);
    Object.assign(process.env, variables);
    return () => {
      for (const [variable, value] of earlier) {
        if (value === undefined) delete process.env[variable];
        else process.env[variable] = value;
      }
    };
  };

  const resultsOf = (value) => {
    if (value === undefined) return [];
    const result = { text: inspect(value, { depth: 4 }) };
    const size = Buffer.byteLength(JSON.stringify(result));
    const tooLarge = `[A result of ${size} bytes did not fit. Write it to a file.]`;
    return [size > Number(maxResultBytes) ? { text: tooLarge } : result];
  };

  const describe = (thrown) => {
    const cut = (words) => String(words).slice(0, maxErrorCharacters);
    if (!(thrown instanceof Error)) return { name: "Error", value: cut(inspect(thrown)), traceback: "" };
    // The frames from the inspector down are ours.
    const traceback = String(thrown.stack).split(/\n +at Session\.post/)[0];
    return { name: cut(thrown.name), value: cut(thrown.message), traceback: cut(traceback) };
  };

  const serve = async (connection) => {
    const received = await text(connection.iterator({ destroyOnReturn: false }));
    const [, client, options, code] = /^(\d+)\n([^\n]*)\n([^]*)/.exec(received);
    const report = { results: [], error: null, executionCount: ++executionCount };
    const streams = [1, 2, 3].map((descriptor) => `/proc/${client}/fd/${descriptor}`);
    streams.forEach((stream) => fs.accessSync(stream));
    [1, 2].forEach((descriptor) => writeTo(descriptor, streams[descriptor - 1]));
    connection.write(`${process.pid}\n`);
    const restoreVariables = setVariables(JSON.parse(options).env);
    try {
      report.results = resultsOf(...(await run(code)));
      if (report.results.length > 0) report.mainResult = 0;
    } catch (thrown) {
      report.error = describe(thrown);
    }
    restoreVariables();
    detach();
    inspector.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
    fs.writeFileSync(streams[2], JSON.stringify(report));
    connection.end(report.error ? "1\n" : "0\n");
  };

  // Made now, so that they write to whatever their descriptors are at the time.
  detach();
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  // A timer that throws must not take the variables with it.
  process.on("uncaughtException", (error) => console.error(error));
  process.on("SIGINT", () => interrupt());
  // Node warns, once, that this is new.
  if (language === "typescript") stripTypeScriptTypes("");
  inspector.connect();
  let turn = Promise.resolve();
  createServer({ allowHalfOpen: true }, (connection) => {
    connection.on("error", () => {});
    turn = turn.then(() => serve(connection)).catch(() => connection.destroy());
  }).listen(`\0${name}`.padEnd(108, "\0"));
}
