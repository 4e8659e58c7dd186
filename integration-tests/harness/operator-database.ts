import { chownSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";

import type { Manifest } from "./manifests.ts";
import { listen } from "./ports.ts";
import { output, psql } from "./programs.ts";
import type { Stack } from "./stack.ts";
import { waitFor } from "./wait.ts";

type Cluster = Manifest<{
  bootstrap: { initdb: { database: string; postInitApplicationSQL: string[] } };
  managed: { roles: { name: string; passwordSecret: { name: string } }[] };
}>;

const nobody = 65534;

/** Does CloudNativePG's part with a stack's PostgreSQL. It takes port 5432, and needs root. */
export class OperatorDatabase {
  readonly #url: string;
  readonly #folder: string;

  constructor(host: Stack) {
    this.#url = host.about.databaseUrl;
    this.#folder = join(host.dataFolder, "postgres");
  }

  /** Turns TLS on. Gives the Service and the Secret that the operator would make. */
  async serve(): Promise<Manifest[]> {
    const [key, certificate] = [join(this.#folder, "server.key"), join(this.#folder, "server.crt")];
    const request =
      "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=database-rw";
    await output("openssl", [...request.split(" "), "-keyout", key, "-out", certificate]);
    for (const file of [key, certificate]) chownSync(file, nobody, nobody);
    await psql(this.#url, "ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()");
    await waitFor("TLS", async () => (await psql(this.#url, "SHOW ssl")) === "on");

    const port = Number(new URL(this.#url).port);
    const forwarder = createServer({ noDelay: true }, (client) => {
      pipeline(client, connect({ port, host: "127.0.0.1", noDelay: true }), client, () => {});
    });
    await listen(forwarder.unref(), 5432);

    const made = (kind: string, name: string) => ({
      apiVersion: "v1",
      kind,
      metadata: { name, namespace: "tollbox" },
      spec: {},
    });
    const data = { "ca.crt": readFileSync(certificate, "base64") };
    return [made("Service", "database-rw"), { ...made("Secret", "database-ca"), data }];
  }

  /** Makes the database and the roles that the Cluster describes, afresh. */
  async bootstrap(manifests: Manifest[]): Promise<void> {
    const { spec } = manifests.find(({ kind }) => kind === "Cluster") as Cluster;
    const { database, postInitApplicationSQL } = spec.bootstrap.initdb;
    await psql(
      this.#url,
      `DROP DATABASE IF EXISTS ${database} (FORCE)`,
      `CREATE DATABASE ${database}`,
      ...spec.managed.roles.map(({ name }) => `DROP ROLE IF EXISTS ${name}`),
    );
    const passwords = spec.managed.roles.map(({ name, passwordSecret }) => {
      const secret = manifests.find(({ metadata }) => metadata.name === passwordSecret.name);
      return `ALTER ROLE ${name} PASSWORD '${atob(secret?.data?.password ?? "")}'`;
    });
    await psql(
      this.#url.replace("/postgres?", `/${database}?`),
      ...postInitApplicationSQL,
      ...passwords,
    );
  }
}
