// Follows the README and the guides, each in a folder of its own. The production guide changes a
// whole machine, so it is followed in a virtual one.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { generatePrivateKey, privateKeyToAddress } from "viem/accounts";

import { Chain } from "./harness/chain.ts";
import { GvisorMirror } from "./harness/gvisor-mirror.ts";
import { cannotSell, cent, programFolder, useStack, waitFor } from "./harness/index.ts";
import { freePort } from "./harness/ports.ts";
import { follow } from "./harness/reader.ts";

// What `scripts/run` starts. Its chain also stands in for Base Sepolia.
const stack = await useStack({ plain: true });
await waitFor("its welcome", () => stack.output.includes("Ctrl-C"));

const variables = {
  // The reader has a new home, and should not build the images again.
  TOLLBOX_CACHE: process.env.TOLLBOX_CACHE ?? join(homedir(), ".cache/tollbox"),
  // Should a guide lose its three variables, E2B's SDK must still reach no public host.
  E2B_DOMAIN: "localhost",
};

function newFolder(name) {
  const folder = join(stack.folder, name);
  mkdirSync(folder);
  return folder;
}

const replacing = (text, values) => Object.entries(values).reduce((text, [from, to]) => text.replaceAll(from, to), text);

/** Follows a page that starts with `scripts/run`, in what passes for a checkout. */
function followInCheckout(page) {
  const folder = newFolder(page.replace(/\W/g, "-"));
  mkdirSync(join(folder, "build"));
  symlinkSync(dirname(programFolder), join(folder, "build/release"));
  symlinkSync(stack.dataFolder, join(folder, "data"));
  const values = { "http://127.0.0.1:8402": stack.about.gatewayUrl, "/path/to/tollbox": folder };
  return follow(page, { folder, variables, serverOutput: stack.output, fillIn: (text) => replacing(text, values) });
}

/** Gives a guide's own server a free port. Other users than root may have no cgroups to give it. */
async function ownServer() {
  const address = `127.0.0.1:${await freePort()}`;
  const noCgroups = "sed -i 's/^executor:/&\\n  require_cgroups: off/' tollbox.yaml";
  return (text) =>
    text
      .replaceAll("127.0.0.1:8402", address)
      .replace(/^tollbox init \S+/m, `$& --listen ${address}`)
      .replace(/^tollbox (doctor|up) --config/m, process.getuid() === 0 ? "$&" : `grep -q require_cgroups tollbox.yaml || ${noCgroups}\n$&`);
}

test("the README", async () => {
  const printed = await followInCheckout("README.md");
  assert.match(printed, /^42\n[^]*^Verified 0x[^]*stdout: 'hello\\n'[^]*paymentProtocol: 'x402'[^]*^42\n/m);
});

for (const name of ["try", "pay", "receipt"]) {
  test(`the guide ${name}.md`, () => followInCheckout(`docs/guides/${name}.md`));
}

test("the guide in-house.md", async () => {
  const [folder, onOwnPort] = [newFolder("in-house"), await ownServer()];
  const fillIn = (text, printed) =>
    replacing(onOwnPort(text), {
      KEY_ID: () => /key_[0-9a-f]+/.exec(printed)[0],
      APPROVAL_ID: () => /apr_[0-9a-f]+/.exec(printed)[0],
      YOUR_KEY: () => readFileSync(join(folder, "team/coder.key"), "utf8").trim(),
    });
  await follow("docs/guides/in-house.md", { folder, variables, fillIn });
});

test("the guide sell.md", { skip: cannotSell }, async () => {
  const [folder, onOwnPort] = [newFolder("sell"), await ownServer()];
  const [payTo, buyer] = [privateKeyToAddress(generatePrivateKey()), await stack.wallet()];
  const values = {
    "0xYourAddress": payTo,
    "https://your-node.example": stack.about.rpcUrl,
    // The live shop is set up and never started.
    "https://your-base-node.example": stack.about.rpcUrl,
    // The mirror's gVisor can run no job.
    "--dir ~/rehearsal": `$& --runsc ${join(programFolder, "../libexec/runsc")}`,
  };
  await follow("docs/guides/sell.md", {
    folder,
    variables: { ...variables, ...(await GvisorMirror.start()).variables },
    fillIn: (text) => replacing(onOwnPort(text), values),
    chores: {
      "Send 0.01 test ether": (printed) =>
        new Chain({ ...stack.about, gasAddress: /^Gas wallet +(\w+)/m.exec(printed)[1] }).setGas(0.01),
      "private key in `~/buyer.key`": () => writeFileSync(join(folder, "buyer.key"), buyer.key),
    },
  });
  assert.equal(await stack.chain.balanceOf(payTo), 2n * cent);
});
