import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, closeSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { hosts, type Network } from "./network.ts";
import { asOrdinaryUser, ordinaryUid } from "./ordinary-user.ts";
import { freePort } from "./ports.ts";
import { output, psql, stopChild } from "./programs.ts";
import { waitFor } from "./wait.ts";

/** What is left out is the superuser's, and the database `postgres`. */
export interface Login {
  database?: string;
  user?: string;
  password?: string;
}

const settings = [
  "--unix_socket_directories=",
  "--max_connections=300",
  // No test cuts the machine's power.
  "--fsync=off",
  // A commit returns only once the standby has it.
  "--synchronous_standby_names=*",
  "--wal_keep_size=256MB",
  "--wal_retrieve_retry_interval=100ms",
];

function childrenOf(pid: number): number[] {
  const isChild = (other: string) => {
    try {
      return readFileSync(`/proc/${other}/status`, "utf8").includes(`\nPPid:\t${pid}\n`);
    } catch {
      return false;
    }
  };
  return readdirSync("/proc").filter(isChild).map(Number).filter(Boolean);
}

/** One PostgreSQL server, and its files. */
class Server {
  readonly folder: string;
  readonly port: number;
  #process: ChildProcess | undefined;
  #ended: Promise<unknown> = Promise.resolve();

  constructor(folder: string, port: number) {
    this.folder = folder;
    this.port = port;
  }

  start([program = "", ...args]: string[]): void {
    const log = openSync(`${this.folder}.log`, "a");
    const child = spawn(program, [...args, "-D", this.folder, `--port=${this.port}`], { stdio: ["ignore", log, log] });
    closeSync(log);
    this.#process = child;
    const stopToo = () => void this.stop("SIGQUIT");
    process.setMaxListeners(0).once("exit", stopToo);
    this.#ended = once(child, "exit").finally(() => {
      this.#process = undefined;
      process.off("exit", stopToo);
    });
  }

  async stop(signal: "SIGINT" | "SIGQUIT"): Promise<void> {
    this.signalAll("SIGCONT");
    await stopChild(this.#process, this.#ended, signal);
  }

  get pid(): number | undefined {
    return this.#process?.pid;
  }

  /** Each of its processes leads a session, so there is no group to signal. */
  signalAll(signal: "SIGSTOP" | "SIGCONT"): void {
    const postmaster = this.pid;
    if (!postmaster) return;
    // While it is stopped it reaps no child, so no id can pass to another process.
    process.kill(postmaster, "SIGSTOP");
    for (const pid of childrenOf(postmaster)) process.kill(pid, signal);
    process.kill(postmaster, signal);
  }
}

/** A PostgreSQL primary with a synchronous standby. Inflict one fault on it at a time. */
export class DatabasePair {
  readonly folder = mkdtempSync(join(tmpdir(), "tollbox-databases-"));
  readonly #password = randomUUID();
  /** PostgreSQL refuses to run as root. */
  readonly #asOwner = process.getuid?.() === 0 ? asOrdinaryUser(this.folder) : [];
  readonly #host: string;
  readonly #onHost: string[];
  readonly #servers: Server[];
  #primary: Server;
  #standby: Server;
  #closed = false;

  private constructor(firstPort: number, secondPort: number, network?: Network) {
    this.#host = network ? hosts.database : "127.0.0.1";
    this.#onHost = network?.on(this.#host) ?? [];
    this.#primary = new Server(join(this.folder, "first"), firstPort);
    this.#standby = new Server(join(this.folder, "second"), secondPort);
    this.#servers = [this.#primary, this.#standby];
  }

  static async start(network?: Network): Promise<DatabasePair> {
    const ports = new Set<number>();
    while (ports.size < 2) ports.add(await freePort());
    const pair = new DatabasePair(...([...ports] as [number, number]), network);
    await pair.#create().catch(async (cause: unknown) => {
      await pair.close(true);
      throw new Error(`PostgreSQL did not start. Its logs are in ${pair.folder}`, { cause });
    });
    return pair;
  }

  /** Names both servers, always in the same order, and leaves it to the client to find the primary. */
  url(login: Login = {}): string {
    return this.#urlOf(this.#servers, login);
  }

  /** The same for psql, which must be told that it wants the primary. */
  primaryUrl(login: Login = {}): string {
    return `${this.url(login)}&target_session_attrs=primary`;
  }

  /** Restarts the primary. SIGINT is a fast shutdown. After SIGQUIT it recovers as from a crash. */
  async restart(signal: "SIGINT" | "SIGQUIT" = "SIGINT"): Promise<void> {
    await this.#primary.stop(signal);
    await this.#run(this.#primary);
    await this.#replicating();
  }

  /** Stops the primary and promotes the standby. The old primary comes back as its read-only standby. */
  async switchOver(): Promise<void> {
    await this.#primary.stop("SIGINT");
    [this.#primary, this.#standby] = [this.#standby, this.#primary];
    await psql(this.#urlOf([this.#primary]), "SELECT pg_promote()");
    await this.#runStandby();
  }

  /** The primary answers nothing, while its kernel still accepts connections and acknowledges bytes. */
  freeze(): void {
    this.#primary.signalAll("SIGSTOP");
  }

  thaw(): void {
    this.#primary.signalAll("SIGCONT");
  }

  /**
   * Makes a database on a disk of 48 MiB, and returns the path of the primary's. It needs root, and
   * each server's disk is in its own mount namespace, so none may restart afterwards.
   */
  async createOnSmallDisk(database: string): Promise<string> {
    const disk = join(this.folder, "disk");
    await this.#tool("mkdir", disk);
    const mount = ["mount", "-n", "-t", "tmpfs", "-o", `size=48m,mode=700,uid=${ordinaryUid}`, "tmpfs", disk];
    for (const { pid } of this.#servers) await output("nsenter", ["--mount", `--target=${pid}`, ...mount]);
    await psql(this.primaryUrl(), `CREATE TABLESPACE small LOCATION '${disk}'`, `CREATE DATABASE ${database} TABLESPACE small`);
    return `/proc/${this.#primary.pid}/root${disk}`;
  }

  async close(keepFiles = false): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#servers.map((server) => server.stop("SIGQUIT")));
    if (!keepFiles) rmSync(this.folder, { recursive: true, force: true });
  }

  #urlOf(servers: Server[], { database = "postgres", user = "tollbox", password = this.#password }: Login = {}): string {
    const addresses = servers.map(({ port }) => `${this.#host}:${port}`).join(",");
    return `postgresql://${user}:${password}@${addresses}/${database}?sslmode=disable`;
  }

  #tool(...command: string[]): Promise<string> {
    const [program = "", ...args] = [...this.#asOwner, ...command];
    return output(program, args);
  }

  async #create(): Promise<void> {
    const passwordFile = join(this.folder, "password");
    writeFileSync(passwordFile, this.#password);
    const login = ["--username=tollbox", `--pwfile=${passwordFile}`, "--auth=scram-sha-256"];
    await this.#tool("initdb", "-D", this.#primary.folder, ...login, "--encoding=UTF8", "--no-locale", "--no-sync");
    appendFileSync(join(this.#primary.folder, "pg_hba.conf"), "host all,replication all 127.0.0.0/8 scram-sha-256\n");
    await this.#tool("cp", "-a", this.#primary.folder, this.#standby.folder);
    await this.#run(this.#primary);
    await this.#runStandby();
  }

  async #run(server: Server): Promise<void> {
    if (this.#closed) throw new Error("The databases are closed.");
    const other = this.#urlOf(this.#servers.filter((each) => each !== server));
    server.start([...this.#onHost, ...this.#asOwner, "postgres", ...settings, `--listen_addresses=${this.#host}`, `--primary_conninfo=${other}`]);
    await waitFor("PostgreSQL", () => psql(this.#urlOf([server]), "SELECT 1").catch(() => ""));
  }

  async #runStandby(): Promise<void> {
    await this.#tool("touch", join(this.#standby.folder, "standby.signal"));
    await this.#run(this.#standby);
    await this.#replicating();
  }

  async #replicating(): Promise<void> {
    const following = "SELECT 1 FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = 'sync'";
    await waitFor("the standby to follow", () => psql(this.#urlOf([this.#primary]), following));
  }
}
