import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { Chain } from "./chain.ts";
import { type Config, mergeConfigs } from "./config.ts";
import { Client, orLost, type Reply } from "./http.ts";
import { readMetrics } from "./metrics.ts";
import { asOrdinaryUser } from "./ordinary-user.ts";
import { commandLine, type Finished, psql, run, tollbox } from "./programs.ts";
import { type Entry, proveEntry, verifyDigests } from "./receipts.ts";
import { Secrets } from "./secrets.ts";
import { type About, type Service, Supervisor } from "./supervisor.ts";
import { startTaps, type Taps } from "./taps.ts";
import { waitFor } from "./wait.ts";
import { Wallet } from "./wallet.ts";

export interface StackOptions {
  /** Overrides the defaults of `tollbox up`, key by key. */
  config?: Config;
  policy?: object;
  /** More options for `tollbox up`. */
  flags?: string[];
  /** Further API keys, by name, each with its settings. Their values are in `stack.keys`. */
  keys?: Record<string, Config>;
  /** No taps, and no config but the one given: the stack as its users start it. */
  plain?: boolean;
  /** For tests that run as root. It goes with `plain`. */
  asOrdinaryUser?: boolean;
}

/** A real `tollbox up`, in a temporary folder and on ports of its own. */
export class Stack {
  readonly folder = mkdtempSync(join(tmpdir(), "tollbox-"));
  readonly dataFolder = join(this.folder, "data");
  readonly keys: Record<string, string> = {};
  readonly secrets = new Secrets();
  readonly #options: StackOptions;
  readonly #runs: Supervisor[] = [];
  readonly #killed: Service[] = [];
  #config: Config = {};
  #taps: Taps | undefined;
  #chain: Chain | undefined;
  about!: About;

  private constructor(options: StackOptions) {
    this.#options = options;
  }

  /** If `tollbox up` refuses to start, the error holds what it printed. */
  static async start(options: StackOptions = {}): Promise<Stack> {
    const stack = new Stack(options);
    try {
      await stack.#configure();
      await stack.#up();
    } catch (error) {
      await stack.#stop();
      stack.#discard();
      throw error;
    }
    return stack;
  }

  /** Sends no credential. */
  get http(): Client {
    return new Client(this.about.gatewayUrl, this.secrets.fetch);
  }

  /** Sends the internal key. */
  get internal(): Client {
    return this.http.with({ "X-API-Key": this.about.internalApiKey });
  }

  get taps(): Taps {
    return this.#taps ?? assert.fail("A plain stack has no taps.");
  }

  get chain(): Chain {
    return this.#chain ?? assert.fail("This stack has no chain.");
  }

  /** How many jobs the executor was asked to run in this test. */
  get runs(): number {
    return this.taps.executor.count("RunJob");
  }

  /** What `tollbox up` has printed. */
  get output(): string {
    return this.#runs.map((supervisor) => supervisor.output).join("");
  }

  async wallet(cents = 100): Promise<Wallet> {
    const wallet = new Wallet(this.chain);
    if (cents > 0) await wallet.fund(cents);
    return wallet;
  }

  /** Checks a reply's receipt: both digests, its place in the tree, and the tree's signature. */
  async verify(request: unknown, reply: Pick<Reply, "json">, operation = "exec"): Promise<Entry> {
    const entry = await proveEntry(this.internal, this.about.logKey, String(reply.json.proofHash));
    verifyDigests(entry, operation, request, reply.json);
    return entry;
  }

  /** The whole log, in order. */
  async entries(): Promise<Entry[]> {
    const query = "SELECT convert_from(entry, 'UTF8') FROM ledger.entries ORDER BY index";
    const rows = await psql(this.about.databaseUrl, query);
    return rows.split("\n").flatMap((row) => (row ? [JSON.parse(row) as Entry] : []));
  }

  /** One series, such as `name{label="value"}`. It is 0 until it appears. */
  async metric(service: Service, series: string): Promise<number> {
    const text = await readMetrics(this.about.metricsUrls[service]);
    const line = text.split("\n").find((line) => line.startsWith(`${series} `));
    return Number(line?.slice(series.length) ?? 0);
  }

  /** The text of each log, by name. */
  logs(): Record<string, string> {
    const folder = join(this.dataFolder, "logs");
    const read = (name: string) => [name, readFileSync(join(folder, name), "utf8")] as const;
    return { ...Object.fromEntries(readdirSync(folder).map(read)), "tollbox up": this.output };
  }

  /** Runs a `tollbox` command against this stack. */
  cli(...args: string[]): Promise<Finished> {
    return run(tollbox, [...args, "--data", this.dataFolder]);
  }

  /** Writes a file in the temporary folder, as JSON unless it is text, and returns its path. */
  file(name: string, content: unknown): string {
    const path = join(this.folder, name);
    writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content, null, 2));
    return path;
  }

  /** Read afresh, so that a signal never goes to an id that has passed to another process. */
  async pidOf(service: Service): Promise<number> {
    return waitFor(`the id of ${service}`, async () => {
      const pid = (await this.#runs.at(-1)?.serving())?.pids[service];
      return commandLine(String(pid)).includes(this.dataFolder) && pid;
    });
  }

  /** Sends SIGKILL, and returns once the supervisor has seen the service die. */
  async kill(service: Service): Promise<void> {
    const deaths = () => this.#deaths().filter((name) => name === service).length;
    const before = deaths();
    process.kill(await this.pidOf(service), "SIGKILL");
    this.#killed.push(service);
    await waitFor(`${service} to die`, () => deaths() > before);
  }

  /** Signals `tollbox up`, as Ctrl-C does. */
  interrupt(): void {
    this.#runs.at(-1)?.signal("SIGINT");
  }

  async ended(): Promise<void> {
    await waitFor("tollbox up to end", () => this.#runs.at(-1)?.ended);
  }

  async ready(): Promise<void> {
    await waitFor("/readyz", async () => (await orLost(this.http.get("/readyz")))?.status === 200);
  }

  /** Stops cleanly, and starts on the same data. Ports change, so take new clients and wallets. */
  async restart(changes: Config = {}): Promise<void> {
    assert.equal(await this.#stop(), 0, this.output);
    this.#config = mergeConfigs(this.#config, changes);
    await this.#up();
  }

  /** Undoes a test's faults, and counts from zero. */
  async reset(): Promise<void> {
    for (const tap of Object.values(this.#taps ?? {})) tap.reset();
    await this.#chain?.reset();
    await this.ready();
  }

  /** Stops it, and fails if a service died unasked, a sanitizer spoke or a secret was logged. */
  async close({ keepFiles = false } = {}): Promise<void> {
    for (const tap of Object.values(this.#taps ?? {})) tap.reset();
    const exitCode = await this.#stop();
    try {
      assert.equal(exitCode, 0, this.output);
      assert.deepEqual(this.#deaths(), this.#killed, this.output);
      assert.doesNotMatch(this.output, /did not stop in time/);
      for (const [name, text] of Object.entries(this.logs())) {
        assert.deepEqual(this.secrets.foundIn(text), [], `${name} holds a secret`);
        assert.equal(/ERROR: \w+Sanitizer[^]*|.*: runtime error: .*/.exec(text)?.[0], undefined);
      }
    } catch (error) {
      keepFiles = true;
      throw error;
    } finally {
      this.#discard(keepFiles);
    }
  }

  async #configure(): Promise<void> {
    const { config = {}, keys = {}, plain } = this.#options;
    if (!plain) {
      const { taps, wiring } = await startTaps(this.dataFolder);
      this.#taps = taps;
      this.#config = mergeConfigs(wiring, { local: { first_call: false } });
    }
    for (const [name, settings] of Object.entries(keys)) {
      this.keys[name] = `tb_${randomUUID().replaceAll("-", "")}`;
      const key = { key_file: this.file(`${name}.key`, this.keys[name]), ...settings };
      this.#config = mergeConfigs(this.#config, { iam: { keys: { [name]: key } } });
    }
    this.#config = mergeConfigs(this.#config, config);
  }

  async #up(): Promise<void> {
    const { policy } = this.#options;
    const flags = ["--port", "0", ...(this.#options.flags ?? [])];
    if (Object.keys(this.#config).length > 0) {
      flags.push("--config", this.file("config.yaml", this.#config));
    }
    if (policy) flags.push("--policy", this.file("policy.json", policy));
    const wrapper = this.#options.asOrdinaryUser ? asOrdinaryUser(this.folder) : [];
    const supervisor = new Supervisor(this.dataFolder, flags, wrapper);
    this.#runs.push(supervisor);
    this.about = await supervisor.serving();
    this.#chain = this.about.rpcUrl ? new Chain(this.about) : undefined;
    this.secrets.addKeysIn(join(this.dataFolder, "keys"));
  }

  async #stop(): Promise<number | null | undefined> {
    return this.#runs.at(-1)?.stop();
  }

  #deaths(): string[] {
    return [...this.output.matchAll(/^==> (\w+) ended with/gm)].map(([, name]) => name ?? "");
  }

  #discard(keepFiles = false): void {
    for (const tap of Object.values(this.#taps ?? {})) tap.close();
    if (keepFiles) console.error(`The stack's logs are in ${this.dataFolder}/logs`);
    else rmSync(this.folder, { recursive: true, force: true });
  }
}
