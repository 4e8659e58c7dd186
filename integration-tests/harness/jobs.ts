import { randomInt } from "node:crypto";
import { readdirSync } from "node:fs";

import { commandLine } from "./programs.ts";
import { waitFor } from "./wait.ts";

const printRandom = "head -c 18 /dev/urandom | base64";

/** A request unlike any other, whose output differs at each run. */
export function randomJob(): { command: string } {
  return { command: `${printRandom} # ${randomInt(2 ** 47)}` };
}

/** A `sleep` for a job to start, which its random fraction of a second tells apart on the host. */
export class Sleeper {
  readonly #seconds = `300.${randomInt(2 ** 47)}`;
  readonly command = `sleep ${this.#seconds}`;

  /** The host's ids of the processes that run it now. */
  pids(): number[] {
    const mine = (pid: string) => commandLine(pid) === `sleep\0${this.#seconds}\0`;
    return readdirSync("/proc")
      .filter((name) => /^\d+$/.test(name) && mine(name))
      .map(Number);
  }

  wake(): void {
    for (const pid of this.pids()) {
      try {
        process.kill(pid, "SIGKILL");
      } catch {
        // Its sandbox ended first.
      }
    }
  }
}

/** A job that stays in the middle of its run until the test lets it finish. */
export class PausedJob {
  readonly #sleeper = new Sleeper();
  readonly request = { command: `${this.#sleeper.command}; ${printRandom}`, timeout_ms: 60_000 };

  /** Waits until `count` runs of it are under way. */
  async running(count = 1): Promise<void> {
    await waitFor("the job to start", () => this.#sleeper.pids().length >= count);
  }

  /** Lets every run finish, also those that start later, until `work` is done. */
  async finish<T>(work: Promise<T>): Promise<T> {
    const timer = setInterval(() => this.#sleeper.wake(), 50);
    return work.finally(() => clearInterval(timer));
  }
}
