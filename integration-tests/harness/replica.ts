import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import type { Config } from "./config.ts";
import { orLost } from "./http.ts";
import { readMetrics } from "./metrics.ts";
import { programFolder, stopChild } from "./programs.ts";
import type { Service } from "./supervisor.ts";
import { waitFor } from "./wait.ts";

/** One copy of a service. Once started it starts again whenever it ends, until it is stopped. */
export class Replica {
  readonly service: Service;
  readonly name: string;
  /** Its own section of the config. */
  readonly settings: Config;
  readonly program: string;
  readonly configFile: string;
  /** Of every run so far. */
  readonly pids: number[] = [];
  /** The endings that nobody asked for, apart from those of runs that never got to serve. */
  readonly crashes: string[] = [];
  readonly #logFile: string;
  readonly #wrapper: string[];
  #process: ChildProcess | undefined;
  #ended: Promise<number | null> = Promise.resolve(null);
  #wanted = false;
  #closed = false;
  #logStart = 0;

  /** `wrapper` is a command that ends by executing the arguments after it. */
  constructor(service: Service, name: string, folder: string, config: Config, wrapper: string[] = []) {
    this.#wrapper = wrapper;
    this.service = service;
    this.name = name;
    this.settings = config[service] as Config;
    this.program = join(programFolder, `tollbox-${service}`);
    this.configFile = join(folder, `${name}.yaml`);
    this.#logFile = join(folder, `${name}.log`);
    writeFileSync(this.configFile, JSON.stringify(config, null, 2));
    writeFileSync(this.#logFile, "");
  }

  get address(): string {
    return this.settings.listen as string;
  }

  get log(): string {
    return readFileSync(this.#logFile, "utf8");
  }

  async start(): Promise<void> {
    if (this.#closed) throw new Error(`${this.name} is closed.`);
    this.#wanted = true;
    if (!this.#process) this.#spawn();
    await waitFor(`${this.name} to serve`, () => this.#closed || (this.#process && this.#hasServed())).catch(
      (cause: unknown) => Promise.reject(new Error(this.log.slice(-2000), { cause })),
    );
  }

  /** Returns the exit code. */
  stop(signal: "SIGTERM" | "SIGKILL" = "SIGTERM"): Promise<number | null> {
    this.#wanted = false;
    const ended = stopChild(this.#process, this.#ended, signal);
    this.thaw();
    return ended;
  }

  /** Stops it for good, whatever a test that has failed still has under way. */
  close(): Promise<unknown> {
    this.#closed = true;
    return this.stop();
  }

  freeze(): void {
    if (!this.#closed) this.#process?.kill("SIGSTOP");
  }

  thaw(): void {
    this.#process?.kill("SIGCONT");
  }

  /** The first series that matches, or 0. */
  async metric(pattern: string): Promise<number> {
    const text = await orLost(readMetrics(`http://${this.settings.metrics_listen as string}/metrics`));
    const series = new RegExp(`^${pattern} (.+)`, "m");
    return Number(series.exec(text ?? "")?.[1] ?? 0);
  }

  /** How many calls of a method, given by its bare name, this run has answered with OK. */
  answered(method: string): Promise<number> {
    return this.metric(`tollbox_grpc_calls_total{code="OK",method=".*/${method}"}`);
  }

  #hasServed(): boolean {
    return this.log.includes('"serving"', this.#logStart);
  }

  #spawn(): void {
    this.#logStart = this.log.length;
    const log = openSync(this.#logFile, "a");
    const [program, ...args] = [...this.#wrapper, this.program, "--config", this.configFile];
    const child = spawn(program, args, { stdio: ["ignore", log, log] });
    closeSync(log);
    this.#process = child;
    this.pids.push(child.pid ?? 0);

    const killToo = () => child.kill("SIGKILL");
    process.setMaxListeners(0).once("exit", killToo);
    this.#ended = new Promise((resolve) => {
      child.once("close", (code, signal) => {
        process.off("exit", killToo);
        this.#process = undefined;
        if (this.#wanted && (code !== 1 || this.#hasServed())) {
          this.crashes.push(`${this.name} ended with ${signal ?? code}`);
        }
        setTimeout(() => this.#wanted && !this.#process && this.#spawn(), 200);
        resolve(code);
      });
    });
  }
}
