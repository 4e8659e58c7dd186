import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import type { AuditReport } from "./books.ts";
import { Chain } from "./chain.ts";
import { type Config, mergeConfigs } from "./config.ts";
import { DatabasePair, type Login } from "./database-pair.ts";
import { Client, orLost } from "./http.ts";
import { NameServer } from "./name-server.ts";
import { hosts, type Network } from "./network.ts";
import { freePort } from "./ports.ts";
import { commandLine, output, psql, run, tollbox } from "./programs.ts";
import { Replica } from "./replica.ts";
import { RpcTap } from "./rpc-tap.ts";
import { type About, defaultsIn, type Service, services, Supervisor } from "./supervisor.ts";
import { closeAfterTests } from "./use-stack.ts";
import { atOnce, waitFor } from "./wait.ts";
import { Wallet } from "./wallet.ts";

const scripts = join(import.meta.dirname, "../../scripts");
const longestAuditMs = 3_600_000;
export const servicesWithDatabase = ["payment", "iam", "ledger"] as const;

export function makeCertificates(folder: string, days = 90): Promise<string> {
  return output(join(scripts, "certificates"), [folder, String(days)]);
}

function loginOf(service?: Service): Login {
  return { database: "cluster", ...(service && { user: `tollbox_${service}`, password: service }) };
}

/**
 * Two replicas of every service, as they run in production: over mutual TLS, each with a database
 * role of its own, and migrated beforehand. Executors are found by DNS, and the rest from lists.
 * The second gateway captures first, and PostgreSQL has a standby. A `tollbox up` lends its chain
 * and keys, while its own services sit idle on another database.
 */
export class Cluster {
  readonly folder = mkdtempSync(join(tmpdir(), "tollbox-cluster-"));
  readonly certificates = join(this.folder, "certificates");
  readonly store = join(this.folder, "store");
  readonly replicas: Replica[] = [];
  readonly names = new NameServer();
  readonly #dataFolder = join(this.folder, "data");
  readonly #ports = new Set<number>();
  readonly #host: Supervisor;
  about!: About;
  chain!: Chain;
  database!: DatabasePair;
  /** Between payment-svc and the chain. */
  chainTap!: RpcTap;

  constructor() {
    const config = join(this.folder, "host.yaml");
    writeFileSync(config, JSON.stringify({ local: { first_call: false }, executor: { pool: 0 } }));
    this.#host = new Supervisor(this.#dataFolder, ["--port", "0", "--config", config]);
  }

  async start(config: Config, network?: Network): Promise<void> {
    await makeCertificates(this.certificates);
    this.database = await DatabasePair.start(network);
    this.about = await this.#host.serving();
    this.chain = new Chain(this.about);
    this.chainTap = new RpcTap(this.about.rpcUrl);
    await this.#plan(config, network);

    await psql(this.database.primaryUrl(), "CREATE DATABASE cluster");
    await this.applyRoles();
    for (const service of servicesWithDatabase) {
      await this.sql(`ALTER ROLE tollbox_${service} PASSWORD '${service}'`);
      const { program, configFile } = this.pair(service)[0];
      await output(program, ["--config", configFile, "--migrate"]);
    }
    await Promise.all(this.replicas.map((replica) => replica.start()));
    await this.ready();
  }

  pair(service: Service): [Replica, Replica] {
    return this.replicas.filter((replica) => replica.service === service) as [Replica, Replica];
  }

  /** Any number picks one of the two. It sends no credential. */
  gateway(turn: number): Client {
    return new Client(`http://${this.pair("gateway")[turn % 2]?.address}`);
  }

  get http(): Client {
    return this.gateway(0);
  }

  async ready(): Promise<void> {
    const isReady = async (turn: number) => (await orLost(this.gateway(turn).get("/readyz")))?.status === 200;
    await atOnce(2, (turn) => waitFor("/readyz", () => isReady(turn)));
  }

  async wallet(cents = 100): Promise<Wallet> {
    const wallet = new Wallet(this.chain);
    await wallet.fund(cents);
    return wallet;
  }

  /** For psql, as a service's role or else as the superuser. */
  databaseUrl(service?: Service): string {
    return this.database.primaryUrl(loginOf(service));
  }

  sql(statements: string): Promise<string> {
    return psql(this.databaseUrl(), statements);
  }

  applyRoles(url = this.databaseUrl()): Promise<string> {
    return psql(url, `\\include '${join(scripts, "database-roles.sql")}'`);
  }

  /** Runs the audit, which must find no mismatch. */
  async audit(): Promise<AuditReport> {
    const admin = ["--admin", this.pair("gateway")[0].settings.admin_listen as string];
    const keys = ["--admin-key-file", join(this.#dataFolder, "keys/admin.key"), "--log-key", this.about.logKey];
    const { exitCode, stdout, stderr } = await run(tollbox, ["audit", "--json", "--limit", "10000", ...admin, ...keys], longestAuditMs);
    assert.equal(exitCode, 0, stdout + stderr);
    return JSON.parse(stdout) as AuditReport;
  }

  async signalChain(signal: NodeJS.Signals): Promise<void> {
    // Read afresh, so that a signal never goes to an id that has passed to another process.
    const pid = await waitFor("the chain's id", async () => {
      const { anvil = 0 } = (await this.#host.serving()).pids as Record<string, number>;
      return this.#isOurs(anvil) && anvil;
    });
    process.kill(pid, signal);
  }

  /** Stops it all, and fails if a replica ended unasked. */
  async close(keepFiles: boolean): Promise<void> {
    for (const service of services) await Promise.all(this.pair(service).map((each) => each.close()));
    await this.#host.stop();
    await (this.database as DatabasePair | undefined)?.close(keepFiles);
    this.names.close();
    (this.chainTap as RpcTap | undefined)?.close();
    const crashes = this.replicas.flatMap((replica) => replica.crashes);
    if (keepFiles || crashes.length > 0) console.error(`The cluster's logs are in ${this.folder}`);
    else rmSync(this.folder, { recursive: true, force: true });
    assert.deepEqual(crashes, []);
  }

  #isOurs(pid: number): boolean {
    const status = commandLine(String(pid)) && readFileSync(`/proc/${pid}/status`, "utf8");
    return commandLine(/PPid:\s+(\d+)/.exec(status)?.[1] ?? "0").includes(this.#dataFolder);
  }

  async #port(): Promise<number> {
    const port = await freePort();
    return this.#ports.size < this.#ports.add(port).size ? port : this.#port();
  }

  async #plan(config: Config, network?: Network): Promise<void> {
    const defaults = defaultsIn(this.#dataFolder);
    const machines = [hosts.first, hosts.second];
    this.names.addresses = machines;
    const ports = {} as Record<Service, number>;
    for (const service of services) ports[service] = await this.#port();
    const both = (service: Service) => machines.map((host) => `${host}:${ports[service]}`);
    const wiring = {
      payment: { rpc_url: await this.chainTap.start(), ledger_address: both("ledger") },
      executor: { slots: 4, pool: 1 },
      gateway: {
        public_url: "http://127.0.0.1",
        store: { folder: this.store },
        pause_sessions_on_stop: false,
        // All the shoppers have one address, and many of their retries are replays.
        overload: { failed_payments_per_minute: 100_000 },
        payment_address: both("payment"),
        iam_address: both("iam"),
        ledger_address: both("ledger"),
        executor_address: `dns://${await this.names.start()}/executor.test:${ports.executor}`,
      },
    };

    const file = (name: string) => join(this.certificates, name);
    for (const service of services) {
      for (const [index, host] of machines.entries()) {
        const own: Config = {
          listen: `${host}:${ports[service]}`,
          mtls: { cert_file: file(`${service}.crt`), key_file: file(`${service}.key`), ca_file: file("ca.crt") },
        };
        const doors = service === "gateway" ? ["grpc_listen", "admin_listen"] : [];
        for (const key of ["metrics_listen", "health_listen", ...doors]) own[key] = `${host}:${await this.#port()}`;
        if (service === "gateway") own.capture_first = index === 1;
        else if (service !== "executor") Object.assign(own, { database_url: this.database.url(loginOf(service)), migrate: false });
        if (service === "ledger") own.checkpoint_file = join(this.folder, `checkpoint-${index}`);
        const all = mergeConfigs(defaults, wiring, { [service]: own }, config);
        this.replicas.push(new Replica(service, `${service}-${index}`, this.folder, all, network?.on(host)));
      }
    }
  }
}

/** One cluster for a file's tests, which run in turn. After a failure its folder is kept. */
export async function useCluster(config: Config = {}, network?: Network): Promise<Cluster> {
  const cluster = new Cluster();
  await cluster.start(config, network).catch(async (error: unknown) => {
    await cluster.close(true).catch(() => undefined);
    throw error;
  });
  closeAfterTests((failed) => cluster.close(failed));
  return cluster;
}
