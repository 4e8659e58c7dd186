import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

import type { Address, Hex } from "viem";

import type { Config } from "./config.ts";
import { stopChild, tollbox } from "./programs.ts";
import { waitFor } from "./wait.ts";

export const services = ["gateway", "payment", "iam", "executor", "ledger"] as const;
export type Service = (typeof services)[number];

/** What `tollbox up` writes to local.json. In-house mode leaves out the chain's fields. */
export interface About {
  gatewayUrl: string;
  grpcAddress: string;
  adminAddress: string;
  databaseUrl: string;
  internalApiKey: string;
  e2b: Record<string, string>;
  adminApiKey: string;
  logKey: string;
  cli: string;
  metricsUrls: Record<Service, string>;
  pids: Record<Service, number>;
  rpcUrl: string;
  chainId: number;
  usdc: Address;
  payTo: Address;
  gasAddress: Address;
  payerKey: Hex;
  prometheusUrl?: string;
  graphsUrl?: string;
}

/** The config that `tollbox up` has written for its services. */
export function defaultsIn(dataFolder: string): Record<Service, Config> {
  const written = readFileSync(join(dataFolder, "run/defaults.yaml"), "utf8");
  return JSON.parse(written.replace(/^#.*/, "")) as Record<Service, Config>;
}

/** One run of `tollbox up`. */
export class Supervisor {
  /** All that it has printed. */
  output = "";
  readonly #process: ChildProcess;
  readonly #closed: Promise<unknown>;
  readonly #aboutFile: string;
  #ended = false;

  /** `wrapper` is a command that ends by executing the arguments after it. */
  constructor(dataFolder: string, flags: string[], wrapper: string[] = []) {
    const [program = "", ...args] = [...wrapper, tollbox, "up", "--data", dataFolder, ...flags];
    const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text: string) => (this.output += text));
    }
    this.#process = child;
    this.#aboutFile = join(dataFolder, "local.json");

    const stopToo = () => child.kill("SIGTERM");
    process.once("exit", stopToo);
    this.#closed = once(child, "close")
      .catch((error: unknown) => (this.output += String(error)))
      .finally(() => {
        this.#ended = true;
        process.off("exit", stopToo);
      });
  }

  /** Waits until it serves. If it ends first, the error holds its exit code and output. */
  serving(): Promise<About> {
    return waitFor("tollbox up to serve", () => {
      if (this.#ended) {
        throw new Error(`tollbox up ended with ${this.#process.exitCode}:\n${this.output}`);
      }
      const written = existsSync(this.#aboutFile);
      return written && (JSON.parse(readFileSync(this.#aboutFile, "utf8")) as About);
    });
  }

  get ended(): boolean {
    return this.#ended;
  }

  signal(signal: "SIGTERM" | "SIGINT"): void {
    this.#process.kill(signal);
  }

  /** Sends SIGTERM, and returns the exit code, or null if it had to be killed. */
  async stop(): Promise<number | null> {
    await stopChild(this.#process, this.#closed);
    return this.#process.exitCode;
  }
}
