// Writes the data set beside this file, with today's programs. scripts/baseline runs it.

import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { quiet, sql } from "../harness/books.ts";
import { expectProblem, expectResult, output, Stack, tollbox } from "../harness/index.ts";

const write = (name: string, text: string) => writeFileSync(join(import.meta.dirname, name), text);
const config = { local: { log_origin: "test.invalid/log" } };
const stack = await Stack.start({ config });
const admin = (...args: string[]) =>
  output(tollbox, [...args, "--json", "--data", stack.dataFolder]);
const createKey = async (...args: string[]) =>
  JSON.parse(await admin("keys", "create", ...args)) as { id: string; apiKey: string };

try {
  const request = { command: "echo from the last release" };
  const paying = await (await stack.wallet()).stockClient(stack.http);
  const [paid, refunded] = [await paying.exec(request), await paying.exec({ command: "true" })];
  await admin("refund", String(refunded.json.jobId));

  const creditKey = String((await paying.post("/credits", { amount: 0.25 })).json.apiKey);
  const drawing = { "X-API-Key": creditKey, "Idempotency-Key": randomUUID() };
  const drawn = await stack.http.with(drawing).exec(request);
  for (const reply of [paid, refunded, drawn]) expectResult(reply);

  const policy = stack.file("hashes.json", {
    version: "1",
    default: "deny",
    tools: { hash_generate: {} },
  });
  const { apiKey: limitedKey } = await createKey(
    "limited",
    "--billing",
    "internal",
    "--policy",
    policy,
  );
  expectProblem(await stack.http.with({ "X-API-Key": limitedKey }).exec(request), 403, /./);
  const revoked = await createKey("revoked");
  await admin("keys", "revoke", revoked.id);
  await quiet(stack);
  await sql(stack, "UPDATE ledger.results SET expires_at = '2200-01-01'");

  const expected = {
    note: "Every key here and in database.sql is a throwaway, made for this test on a local chain.",
    logSecret: readFileSync(join(stack.dataFolder, "keys/log.key"), "utf8").trim(),
    checkpoint: (await stack.http.get("/log/checkpoint")).text,
    request,
    paid: paid.json,
    drawn: drawn.json,
    drawing,
    limitedKey,
    revokedKey: revoked.apiKey,
  };
  write("expected.json", `${JSON.stringify(expected, null, 2)}\n`);
  const flags = ["--no-owner", "--no-privileges", "--restrict-key=tollbox"];
  const dump = await output("pg_dump", [...flags, stack.about.databaseUrl]);
  write("database.sql", dump.replaceAll(/^(--.*)?\n/gm, "").replaceAll(`${stack.folder}/`, ""));
} finally {
  await stack.close();
}
