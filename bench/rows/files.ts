// A session's files under `namespaces`. They are held in memory, so the baselines write to a tmpfs.

import assert from "node:assert/strict";
import { createCipheriv } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { join } from "node:path";

import { output } from "../../integration-tests/harness/programs.ts";
import { ok, Session } from "../../integration-tests/harness/sessions.ts";
import { startServer } from "../baselines/server.ts";
import { allReceipts, checkLauncher } from "../checks.ts";
import { type Defer, temporaryFolder, withCleanup } from "../cleanup.ts";
import { timeOnce } from "../cold/cold-start.ts";
import { stopwatch, timeTrials, type Trial } from "../load/timed.ts";
import { Meter } from "../meters/meter.ts";
import { atMost, p50, type Row } from "../row.ts";
import { internalKey, startStack } from "../tollbox.ts";

const tmpfs = "/dev/shm";
const fileBytes = 20_000;
const filesInFolder = 100;

/** 100 MB that do not compress, and are the same for both sides. */
function content(quick: boolean): Buffer {
  const zeros = (count: number) => Buffer.alloc(count);
  return createCipheriv("aes-128-ctr", zeros(16), zeros(16)).update(zeros(quick ? 2e6 : 100e6));
}

/** A digest of the names and bytes of the files below the working folder. */
const survey = "find . -type f | LC_ALL=C sort | xargs sha256sum | sha256sum";
const surveyOf = (folder: string) => output("sh", ["-c", `cd "$0" && ${survey}`, folder]);

/** Cuts the content into files, and gives their tar and their digest. */
async function makeTar(defer: Defer, quick: boolean): Promise<{ tar: string; digest: string }> {
  const [tree, bytes] = [join(temporaryFolder(defer, tmpfs), "tree"), content(quick)];
  for (let index = 0; index < bytes.length / fileBytes; index++) {
    const folder = join(tree, String(Math.floor(index / filesInFolder)));
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, String(index)), bytes.subarray(index * fileBytes, (index + 1) * fileBytes));
  }
  const tar = join(temporaryFolder(defer), "tree.tar");
  await output("tar", ["-cf", tar, "-C", tree, "."]);
  const digest = await surveyOf(tree);
  rmSync(tree, { recursive: true });
  return { tar, digest };
}

export const resume: Row = {
  name: "session-resume",
  work: "Resuming 100 MB in 5,000 files from the store",
  baseline: "`tar -x` of the same files",
  figures: [p50(atMost(2))],
  seconds: 2,
  prepare: {
    async tollbox({ quick, defer }) {
      const { tar, digest } = await makeTar(defer, quick);
      const stack = await startStack(defer, { executor: { sessions: 1 } });
      const session = await Session.start(stack, stack.internal);
      await session.write("/tmp/tree.tar", readFileSync(tar));
      await session.run("tar -xf /tmp/tree.tar --no-same-owner && rm /tmp/tree.tar");
      async function trial(): Promise<number> {
        await session.pause();
        // It takes the only place, which leaves nothing of the paused session but its save.
        await (await Session.start(stack, stack.internal)).stop();
        const [{ processesKept }, ms] = await stopwatch(() => session.resume());
        assert.equal(processesKept, false, "it did not come from the store");
        assert.equal(await session.run(survey), digest);
        // A resume takes a minute of its time.
        ok(await session.extend({ ttlSeconds: 60 }));
        return ms;
      }
      checkLauncher(await allReceipts(stack), "namespaces");
      return (pace) => timeTrials(trial, pace);
    },
    async baseline({ quick, defer }) {
      const { tar, digest } = await makeTar(defer, quick);
      const trial = () =>
        withCleanup(async (defer) => {
          const folder = temporaryFolder(defer, tmpfs);
          const { ms } = await timeOnce({ argv: ["tar", "-xf", tar, "--no-same-owner", "-C", folder], output: "" });
          assert.equal(await surveyOf(folder), digest);
          return ms;
        });
      return (pace) => timeTrials(trial, pace);
    },
  },
};

/** With node:http, which takes less of the cores than fetch. Gives the body of a 200 in pieces. */
async function exchange(method: string, url: string, headers: Record<string, string>, body?: Buffer): Promise<Buffer[]> {
  const [response] = (await once(request(url, { method, headers }).end(body), "response")) as [IncomingMessage];
  const pieces: Buffer[] = [];
  await once(response.on("data", (piece: Buffer) => pieces.push(piece)), "end");
  if (response.statusCode !== 200) assert.fail(`${response.statusCode} ${Buffer.concat(pieces).toString()}`);
  return pieces;
}

const inAndOut = (url: string, headers: Record<string, string>, bytes: Buffer): Trial => async () => {
  const [pieces, ms] = await stopwatch(async () => {
    await exchange("PUT", url, headers, bytes);
    return exchange("GET", url, headers);
  });
  assert.ok(Buffer.concat(pieces).equals(bytes), "the file came back changed");
  await exchange("DELETE", url, headers);
  return ms;
};

export const transfer: Row = {
  name: "session-transfer",
  work: "100 MB into a session and out again",
  baseline: "A Node server that streams to and from a file",
  figures: [p50(atMost(2))],
  seconds: 1.5,
  prepare: {
    async tollbox({ quick, defer }) {
      const stack = await startStack(defer);
      const { id } = await Session.start(stack, stack.internal);
      checkLauncher(await allReceipts(stack), "namespaces");
      const trial = inAndOut(`${stack.about.gatewayUrl}/sessions/${id}/files/large`, internalKey(stack), content(quick));
      return (pace) => timeTrials(trial, pace, { meter: Meter.ofTollbox(stack) });
    },
    async baseline({ quick, defer }) {
      const { url } = await startServer(defer, "file-server.ts", { FILE: join(temporaryFolder(defer, tmpfs), "large") });
      const trial = inAndOut(url, {}, content(quick));
      return (pace) => timeTrials(trial, pace, { meter: Meter.ofChildren() });
    },
  },
};
