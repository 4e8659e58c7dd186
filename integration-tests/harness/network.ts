import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";

import { output, programFolder } from "./programs.ts";

/** Runs a file of tests in a new network namespace, which leads nowhere. It takes root. */
export function runInOwnNetwork(t: TestContext, file: string, timeout: number): void {
  const isolated = ["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"];
  const { status, stdout, stderr } = spawnSync(
    join(programFolder, "../libexec/bwrap"),
    [...isolated, process.execPath, "--test-reporter=spec", file],
    { env: { ...process.env, NODE_TEST_CONTEXT: undefined }, encoding: "utf8", timeout },
  );
  assert.equal(status, 0, stdout + stderr);
  for (const [line] of stdout.matchAll(/✔ .*/g)) t.diagnostic(line);
}

/** Where a cluster's parts listen. All else is at 127.0.0.1. */
export const hosts = { first: "127.0.0.2", second: "127.0.0.3", database: "127.0.0.4" };

const nobodysMac = "02:00:00:00:00:00";

/**
 * Makes a machine of each of `hosts`: a network namespace, with a veth pair to a bridge in this
 * process's own. Only a file under `runInOwnNetwork` may have one.
 */
export class Network {
  /** By address, a process that keeps the machine's namespace for as long as this one lasts. */
  readonly #keepers = new Map<string, number | undefined>();

  static async create(): Promise<Network> {
    assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "This needs a network of its own.");
    const network = new Network();
    await network.#run("127.0.0.1", "ip link add name wire up type bridge");
    for (const host of Object.values(hosts)) await network.#addMachine(host);
    return network;
  }

  /** A command that runs its arguments on the machine with this address. */
  on(host: string): string[] {
    const keeper = this.#keepers.get(host);
    return keeper ? ["nsenter", "--net", `--target=${keeper}`] : [];
  }

  /**
   * Loses every packet between the two addresses of each pair while `work` runs. The frames go to a
   * card that does not exist, so neither end gets an error, a reset or an acknowledgement.
   */
  async cut<T>(pairs: [string, string][], work: () => Promise<T>): Promise<T> {
    const ways = pairs.flatMap(([one, other]) => [[one, other], [other, one]] as const);
    for (const [from, to] of ways) await this.#run(from, `ip neighbour replace ${to} dev wire lladdr ${nobodysMac}`);
    try {
      return await work();
    } finally {
      for (const [from, to] of ways) await this.#run(from, `ip neighbour delete ${to} dev wire`);
    }
  }

  async #addMachine(host: string): Promise<void> {
    const keeper = spawn("unshare", ["--net", "sh", "-c", "echo; read _"], { stdio: ["pipe", "pipe", "inherit"] });
    await once(keeper.stdout, "data");
    keeper.stdout.destroy();
    keeper.unref();
    this.#keepers.set(host, keeper.pid);
    await this.#run("127.0.0.1", `ip link add name to-${host} up master wire type veth peer name wire netns ${keeper.pid}`);
    await this.#run(host, `ip link set lo up; ip address flush dev lo; ip address add ${host}/32 dev wire; ip link set wire up`);
    await this.#routeLoopback(host, "127.0.0.0/29");
    await this.#routeLoopback("127.0.0.1", host);
  }

  /** So that the cluster has the same addresses as on one machine. */
  #routeLoopback(host: string, range: string): Promise<string> {
    return this.#run(host, `echo 1 >/proc/sys/net/ipv4/conf/wire/route_localnet
      ip route add ${range} dev wire src ${host} table local`);
  }

  #run(host: string, script: string): Promise<string> {
    const [program, ...args] = [...this.on(host), "sh", "-ec", script];
    return output(program, args);
  }
}
