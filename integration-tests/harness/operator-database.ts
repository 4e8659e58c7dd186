import { chownSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

import type { Manifest } from "./manifests.ts";
import { output, psql } from "./programs.ts";
import type { Stack } from "./stack.ts";
import { waitFor } from "./wait.ts";

type Cluster = Manifest<{
  bootstrap: { initdb: { database: string; postInitApplicationSQL: string[] } };
  managed: { roles: { name: string; passwordSecret: { name: string } }[] };
}>;

/** Does CloudNativePG's part with a stack's PostgreSQL. */
export class OperatorDatabase {
  /** On loopback. Pods expect 5432. */
  readonly port: number;
  readonly #url: string;
  readonly #folder: string;

  constructor(host: Stack) {
    this.#url = host.about.databaseUrl;
    this.port = Number(new URL(this.#url).port);
    this.#folder = join(host.dataFolder, "postgres");
  }

  /** Turns TLS on. Gives the Service and the Secret that the operator would make. */
  async serve(): Promise<Manifest[]> {
    const [key, certificate] = [join(this.#folder, "server.key"), join(this.#folder, "server.crt")];
    const request =
      "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=database-rw";
    await output("openssl", [...request.split(" "), "-keyout", key, "-out", certificate]);
    const { uid, gid } = statSync(this.#folder);
    for (const file of [key, certificate]) chownSync(file, uid, gid);
    await psql(this.#url, "ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()");
    await waitFor("TLS", async () => (await psql(this.#url, "SHOW ssl")) === "on");

    const inNamespace = (name: string) => ({ name, namespace: "tollbox" });
    const headless = { clusterIP: "None", ports: [{ port: 5432 }] };
    const data = { "ca.crt": readFileSync(certificate, "base64") };
    return [
      { apiVersion: "v1", kind: "Service", metadata: inNamespace("database-rw"), spec: headless },
      { apiVersion: "v1", kind: "Secret", metadata: inNamespace("database-ca"), data, spec: undefined },
    ];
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
