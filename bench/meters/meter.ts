import { readMetrics } from "../../integration-tests/harness/metrics.ts";
import type { Stack } from "../../integration-tests/harness/stack.ts";
import { services } from "../../integration-tests/harness/supervisor.ts";
import type { Profile } from "../row.ts";
import { allProcesses, descendantsTime, machineTime } from "./processes.ts";
import { meanSteps, parseSteps, type StepTotals } from "./steps.ts";

/** A process, what it has started, or both. */
interface Part {
  pid: number;
  counts: "itself" | "descendants" | "both";
}

/** Finds where the time of some calls goes. */
export class Meter {
  readonly #parts: Record<string, Part>;
  readonly #gatewayMetricsUrl: string | undefined;

  private constructor(parts: Record<string, Part>, gatewayMetricsUrl?: string) {
    this.#parts = { ...parts, generator: { pid: process.pid, counts: "itself" } };
    this.#gatewayMetricsUrl = gatewayMetricsUrl;
  }

  static ofTollbox(stack: Stack): Meter {
    const { pids, metricsUrls } = stack.about;
    const sandboxes: Part = { pid: pids.executor, counts: "descendants" };
    const own = Object.fromEntries(services.map((name) => [name, alone(pids[name])]));
    return new Meter({ ...own, sandboxes, ...storesOf(stack) }, metricsUrls.gateway);
  }

  /** For servers that use a stack's database and chain. */
  static ofBaseline(stack: Stack, pids: Record<string, number>): Meter {
    const own = Object.fromEntries(Object.entries(pids).map(([name, pid]) => [name, alone(pid)]));
    return new Meter({ ...own, ...storesOf(stack) });
  }

  /** For programs that we start ourselves. */
  static ofChildren(): Meter {
    return new Meter({ programs: { pid: process.pid, counts: "descendants" } });
  }

  /** The function that it gives ends the measurement, and shares it among that many calls. */
  async start(): Promise<(calls: number) => Promise<Profile>> {
    const stepsBefore = await this.#steps();
    const before = this.#times();
    return async (calls) => {
      const used = Object.entries(this.#times()).map(([name, time]) => {
        return [name, Math.max(0, time - (before[name] ?? 0)) / calls] as const;
      });
      return { cpu: Object.fromEntries(used), steps: meanSteps(stepsBefore, await this.#steps()) };
    };
  }

  #times(): Record<string, number> {
    const processes = allProcesses();
    const times: Record<string, number> = {};
    let other = machineTime();
    for (const [name, { pid, counts }] of Object.entries(this.#parts)) {
      const own = counts === "descendants" ? 0 : (processes.get(pid)?.own ?? 0);
      const time = own + (counts === "itself" ? 0 : descendantsTime(processes, pid));
      times[name] = time;
      other -= time;
    }
    return { ...times, other };
  }

  async #steps(): Promise<StepTotals> {
    return parseSteps(this.#gatewayMetricsUrl ? await readMetrics(this.#gatewayMetricsUrl) : "");
  }
}

const alone = (pid: number): Part => ({ pid, counts: "itself" });

function storesOf(stack: Stack): Record<string, Part> {
  const { postgres, anvil } = stack.about.pids as Partial<Record<string, number>>;
  if (!postgres || !anvil) throw new Error("The stack has no PostgreSQL or no chain of its own.");
  return { postgres: { pid: postgres, counts: "both" }, chain: alone(anvil) };
}
