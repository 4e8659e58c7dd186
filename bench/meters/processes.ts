// What /proc says about processes.

import { readdirSync, readFileSync } from "node:fs";

// /proc counts in hundredths of a second on every Linux.
const microsecondsPerTick = 10_000;

export interface ProcessTimes {
  parent: number;
  /** CPU microseconds of its own threads, and of the children that it has reaped. */
  own: number;
  reaped: number;
}

/** Reads /proc/PID/stat, whose second field is a name that may hold anything. */
export function parseStat(text: string): ProcessTimes {
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ").map(Number);
  const time = (user: number) => ((fields[user] ?? NaN) + (fields[user + 1] ?? NaN)) * microsecondsPerTick;
  return { parent: fields[1] ?? NaN, own: time(11), reaped: time(13) };
}

export function allProcesses(): Map<number, ProcessTimes> {
  const found = new Map<number, ProcessTimes>();
  for (const name of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    try {
      found.set(Number(name), parseStat(readFileSync(`/proc/${name}/stat`, "utf8")));
    } catch {
      // It has ended since the listing.
    }
  }
  return found;
}

/** The CPU time of all that a process has started, living or reaped. */
export function descendantsTime(processes: Map<number, ProcessTimes>, pid: number): number {
  let total = processes.get(pid)?.reaped ?? 0;
  for (const [child, { parent, own }] of processes) {
    if (parent === pid) total += own + descendantsTime(processes, child);
  }
  return total;
}

/** CPU microseconds that all cores have worked since boot. */
export function machineTime(): number {
  const [user = 0, nice = 0, system = 0, , , interrupts = 0, softInterrupts = 0] =
    /^cpu +(.*)/.exec(readFileSync("/proc/stat", "utf8"))?.[1]?.split(" ").map(Number) ?? [];
  return (user + nice + system + interrupts + softInterrupts) * microsecondsPerTick;
}

export interface Footprint {
  pssMib: number;
  rssMib: number;
  descriptors: number;
}

/** `Anonymous` is a process's own data, without the pages of its program and libraries. */
export function mibOf(pid: number, field: "Pss" | "Rss" | "Anonymous"): number {
  const rollup = readFileSync(`/proc/${pid}/smaps_rollup`, "utf8");
  return Number(new RegExp(`^${field}: +(\\d+) kB`, "m").exec(rollup)?.[1]) / 1024;
}

export function footprintOf(pid: number): Footprint {
  return { pssMib: mibOf(pid, "Pss"), rssMib: mibOf(pid, "Rss"), descriptors: readdirSync(`/proc/${pid}/fd`).length };
}
