// Runs one cell after another, as a browser's console would. guest/helpers/cell.h has the protocol.
// The arguments are the name to listen under, and how many bytes a cell's results may hold.
{
  const fs = require("node:fs");
  const { Session } = require("node:inspector");
  const { createServer } = require("node:net");
  const { text } = require("node:stream/consumers");
  const { inspect } = require("node:util");
  const { runInThisContext } = require("node:vm");

  const [name, maxResultBytes] = process.argv.splice(1);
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
    const [, client, code] = /^(\d+)\n([^]*)/.exec(await text(connection.iterator({ destroyOnReturn: false })));
    const report = { results: [], error: null, executionCount: ++executionCount };
    const streams = [1, 2, 3].map((descriptor) => `/proc/${client}/fd/${descriptor}`);
    streams.forEach((stream) => fs.accessSync(stream));
    [1, 2].forEach((descriptor) => writeTo(descriptor, streams[descriptor - 1]));
    connection.write(`${process.pid}\n`);
    try {
      report.results = resultsOf(...(await evaluate(code)));
    } catch (thrown) {
      report.error = describe(thrown);
    }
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
  inspector.connect();
  let turn = Promise.resolve();
  createServer({ allowHalfOpen: true }, (connection) => {
    connection.on("error", () => {});
    turn = turn.then(() => serve(connection)).catch(() => connection.destroy());
  }).listen(`\0${name}`.padEnd(108, "\0"));
}
