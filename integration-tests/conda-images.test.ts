// The dev and data images, and an operator's list of packages, at real work.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe, test } from "node:test";

import { expectFields, output, Stack, tollbox } from "./harness/index.ts";
import { runToEnd } from "./harness/oci.ts";
import { launcher, ok, Session } from "./harness/sessions.ts";

const skip = !process.env.TOLLBOX_TEST_LONG && "it builds three large images: set TOLLBOX_TEST_LONG";

const project = {
  "setup.py": `from setuptools import Extension, setup
setup(name="crc", version="1", ext_modules=[Extension("crc", ["crc.c"], libraries=["z"])])`,
  "crc.c": `#include <Python.h>
#include <zlib.h>
static PyObject* of(PyObject* self, PyObject* bytes) {
  return PyLong_FromUnsignedLong(crc32(0, (Bytef*)PyBytes_AsString(bytes), PyBytes_Size(bytes)));
}
static PyMethodDef methods[] = {{"of", of, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "crc", 0, -1, methods};
PyMODINIT_FUNC PyInit_crc(void) { return PyModule_Create(&module); }`,
  "test_crc.py": `import crc
def test_check_value(): assert crc.of(b"123456789") == 0xCBF43926`,
  "main.cc": `#include <iostream>\nint main() { std::cout << 6 * 7 << std::endl; }`,
  "CMakeLists.txt": `cmake_minimum_required(VERSION 3.20)
project(answer CXX)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ZLIB REQUIRED zlib)
add_executable(answer main.cc)`,
  "binding.gyp": JSON.stringify({ targets: [{ target_name: "addon", sources: ["addon.c"] }] }),
  "addon.c": `#include <node_api.h>
NAPI_MODULE_INIT() { napi_value answer; napi_create_int32(env, 42, &answer); return answer; }`,
};

describe("images from conda-forge", { skip }, async () => {
  const folder = mkdtempSync(join(tmpdir(), "tollbox-project-"));
  for (const [name, text] of Object.entries(project)) writeFileSync(join(folder, name), text);
  for (const step of ["init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm first", "update-server-info"]) {
    await output("git", ["-C", folder, ...step.split(" ")]);
  }
  const server = createServer((request, response) => {
    const file = join(folder, new URL(request.url, "http://a").pathname);
    response.writeHead(existsSync(file) ? 200 : 404).end(existsSync(file) ? readFileSync(file) : "");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${server.address().port}`;
  const executor = { launcher, network: [host], images: { own: ["c-compiler", "libpng"] }, build_images_at_start: false };
  const stack = await Stack.start({ plain: true, config: { local: { first_call: false }, executor } });
  after(async () => {
    server.close().closeAllConnections();
    rmSync(folder, { recursive: true });
    await stack.close();
  });

  async function startIn(image: string): Promise<Session> {
    await runToEnd(tollbox, ["images", "--build", image, "--data", stack.dataFolder]);
    return Session.start(stack, stack.internal, { image, size: "medium" });
  }

  /** For what may take over a minute. */
  async function succeed(session: Session, command: string): Promise<string> {
    const path = await session.spawn(`set -e; ${command}`);
    let poll = await session.ended(path);
    while (poll.running) poll = await session.ended(path);
    assert.equal(poll.exitCode, 0, JSON.stringify(poll));
    return String(poll.stdout);
  }

  test("in dev, a session clones, builds a C extension with pip, runs its tests and commits", async () => {
    const session = await startIn("dev");
    assert.match(await succeed(session, `git clone -q http://${host}/.git . ; pip install -q .; pytest -q`), /1 passed/);
    assert.equal(await succeed(session, "echo >>crc.c; git commit -qam second; git log --format=%s"), "second\nfirst\n");
    assert.match(await succeed(session, "cmake -B out; make -C out; out/answer"), /\n42\n$/);
    assert.match(await succeed(session, `node-gyp rebuild; node -p 'require("./build/Release/addon")'`), /\n42\n$/);
    await session.stop();
  });

  test("in data, tables go through Excel and Parquet, and a plot lacks no glyph", async () => {
    const session = await startIn("data");
    const code = `import warnings, pandas as pd, scipy.stats
from PIL import ImageFont
warnings.filterwarnings("error", "Glyph")
pd.DataFrame({"x": [1, 2, 6]}, index=["Ærø", "東京", "서울"]).to_excel("a.xlsx")
pd.read_excel("a.xlsx", index_col=0).to_parquet("a.parquet")
table = pd.read_parquet("a.parquet")
table.plot.bar(title="Łódź 销售额").figure.savefig("a.png")
print(scipy.stats.tmean(table.x), ImageFont.truetype("DejaVuSans.ttf").getname()[0])`;
    await session.write("a.py", code);
    assert.equal(await succeed(session, "python3 a.py"), "3.0 DejaVu Sans\n");
    expectFields(ok(await session.cell("6 * 7")), { success: true });
    await session.stop();
  });

  test("an operator's list compiles against its own libraries, with no variables given", async () => {
    const session = await startIn("own");
    await session.write("a.c", "#include <png.h>\nint main(void) { return png_access_version_number() < 10600; }");
    assert.equal(await succeed(session, "cc a.c -lpng; ./a.out; make -s a LDLIBS=-lpng; ./a; echo linked"), "linked\n");
    await session.stop();
  });
});
