// Express and pg: a hash, and one commit for each request.

import { createHash } from "node:crypto";
import type { AddressInfo } from "node:net";

import express from "express";
import pg from "pg";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
await pool.query(`CREATE TABLE public.hashes (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, input text NOT NULL, output text NOT NULL)`);

const app = express().disable("etag").disable("x-powered-by");
app.post("/exec/tool", express.json(), async (request, response) => {
  const { input } = (request.body as { tool: { args: { input: string } } }).tool.args;
  const output = createHash("sha256").update(input).digest("hex");
  const { rows } = await pool.query<{ id: string }>({
    name: "record",
    text: "INSERT INTO public.hashes (input, output) VALUES ($1, $2) RETURNING id",
    values: [input, output],
  });
  response.json({ id: rows[0]?.id, result: { output } });
});

const server = app.listen(0, "127.0.0.1", () => console.log((server.address() as AddressInfo).port));
