import assert from "node:assert/strict";

import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";

import type { Client, Fetch } from "./http.ts";

type Json = Record<string, unknown>;
type Content = Record<string, { schema?: Json }>;

interface Described {
  description: string;
  headers?: Record<string, { required?: boolean; schema: Json }>;
  content?: Content;
}

interface Operation {
  requestBody?: { content: Content };
  responses: Record<string, Described>;
}

export interface OpenApi {
  paths: Record<string, Record<string, Operation>>;
  components: Record<string, Json>;
}

/** Holds real exchanges to an OpenAPI document, and notes what they have covered. */
export class Contract {
  /** Such as "POST /exec 402". */
  readonly seen = new Set<string>();
  readonly #document: OpenApi;
  readonly #ajv = new Ajv2020({ allErrors: true, strict: false });
  readonly #checks = new Map<string, ReturnType<Ajv2020["compile"]>>();

  constructor(document: OpenApi) {
    this.#document = document;
    formats.default(this.#ajv);
  }

  /** Such as "POST /exec". */
  get routes(): string[] {
    return Object.entries(this.#document.paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
    );
  }

  /** A client whose calls throw if the document does not describe them. */
  watch(client: Client): Client {
    const watching = (inner: Fetch): Fetch => async (input, init) => {
      const request = new Request(input, init);
      const sent = await request.clone().text();
      const response = await inner(request);
      await this.check(request, sent, response.clone());
      return response;
    };
    return client.through(watching);
  }

  async check(request: Request, sent: string, response: Response): Promise<void> {
    const [path, operation] = this.#find(request);
    const what = `${request.method} ${path} ${response.status}`;
    const listed = operation.responses[response.status === 431 ? "default" : response.status];
    const described = this.#resolve(listed ?? assert.fail(`${what} is not described`));

    for (const [name, header] of Object.entries(described.headers ?? {})) {
      const [{ required, schema }, value] = [this.#resolve(header), response.headers.get(name)];
      if (required || value !== null) this.#validate(`${what}, ${name}`, schema, value);
    }
    const [type = "", text] = [response.headers.get("content-type")?.split(";")[0], await response.text()];
    if (described.content) {
      const { schema } = described.content[type] ?? assert.fail(`${what} may not be ${type}`);
      const body: unknown = schema && type.endsWith("json") ? JSON.parse(text) : text;
      if (schema) this.#validate(what, schema, body);
      const code = type === "application/problem+json" && String((body as Json).code);
      if (code) assert.ok(described.description.includes(`\`${code}\``), `${what} lacks ${code}`);
    } else {
      assert.equal(text, "", `${what} may have no body`);
    }
    const accepted = operation.requestBody?.content["application/json"]?.schema;
    if (response.ok && accepted && sent) this.#validate(`the request of ${what}`, accepted, JSON.parse(sent));
    this.seen.add(what);
  }

  // The longest template wins, and one that ends in a parameter takes the rest of the path.
  #find({ method, url }: Request): [string, Operation] {
    const { pathname } = new URL(url);
    const longestFirst = Object.entries(this.#document.paths).sort(([a], [b]) => b.length - a.length);
    for (const [path, methods] of longestFirst) {
      const pattern = path.replace(/\{\w+\}$/, ".+").replaceAll(/\{\w+\}/g, "[^/]+");
      const operation = methods[method.toLowerCase()];
      if (operation && new RegExp(`^${pattern}$`).test(pathname)) return [path, operation];
    }
    assert.fail(`${method} ${pathname} is not described`);
  }

  #resolve<T extends object>(value: T): T {
    if (!("$ref" in value)) return value;
    const [kind = "", name = ""] = String(value.$ref).split("/").slice(2);
    return this.#document.components[kind]?.[name] as T;
  }

  // The document lets objects gain members. Here they may not, so each must be described.
  #closed(value: unknown, isPart = false): unknown {
    if (Array.isArray(value)) return value.map((item) => this.#closed(item, isPart));
    if (typeof value !== "object" || value === null) return value;
    const schema = this.#resolve(value as Json);
    const entries = Object.entries(schema).map(([key, each]) => [key, this.#closed(each, key === "allOf")]);
    const closes = "type" in schema && "properties" in schema && !isPart;
    return { ...(Object.fromEntries(entries) as Json), ...(closes && { unevaluatedProperties: false }) };
  }

  #validate(what: string, schema: Json, value: unknown): void {
    const key = JSON.stringify(schema);
    const check = this.#checks.get(key) ?? this.#ajv.compile(this.#closed(schema) as Json);
    this.#checks.set(key, check);
    if (check(value)) return;
    assert.fail(`${what}: ${JSON.stringify(check.errors)} in ${JSON.stringify(value).slice(0, 600)}`);
  }
}
