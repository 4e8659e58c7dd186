// A Debian 13 machine in QEMU, with systemd and cgroups v2. The tests log in to it as its users would,
// over SSH. Its network leads nowhere, and what it writes to its disks is thrown away.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, existsSync, mkdirSync, openSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { freePort } from "../harness/ports.ts";
import { commandLine, type Finished, output, run } from "../harness/programs.ts";
import { checkout } from "../harness/shell.ts";

/** Only a failing test waits this long. Emulation is some twenty times slower than the host. */
const patienceMs = 600_000;
/** Leaves each guest running for the next run, while a test is being written. */
const keep = Boolean(process.env.TOLLBOX_VM_KEEP);

export interface GuestOptions {
  /** Its files, such as console.log, are in build/vm/NAME. */
  name: string;
  memoryMib: number;
  cpus: number;
  /**
   * When emulated, its clock counts instructions while it works, so that a busy host makes it miss no
   * time limit. It then falls behind ours. For one processor only.
   */
  ownClock?: boolean;
  /** From a place in the guest to the folder here that is copied to a disk and mounted there. */
  folders?: Record<string, string>;
}

type User = "root" | "alice";

export interface RunOptions {
  user?: User;
  input?: string | Buffer;
  timeoutMs?: number;
}

export const quote = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

export class Guest {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** Runs lines of bash in the user's home. A user's commands share one login session. */
  run(script: string, { user = "root", input = "", timeoutMs = patienceMs }: RunOptions = {}): Promise<Finished> {
    return run("ssh", this.#ssh(`${user}@guest`, `bash -e -o pipefail -c ${quote(script)}`), timeoutMs, input);
  }

  /** Runs a script that must succeed, and returns what it printed. */
  async succeed(script: string, options?: RunOptions): Promise<string> {
    const { exitCode, stdout, stderr } = await this.run(script, options);
    if (exitCode !== 0) throw new Error(`${script}\nended with ${exitCode}:\n${stdout}${stderr}`);
    return stdout;
  }

  /** Repeats a script until it succeeds, and returns what it printed then. */
  async until(script: string, options: RunOptions = {}): Promise<string> {
    const seconds = Math.ceil((options.timeoutMs ?? patienceMs) / 1000);
    const loop = `until printed=$(bash -e -o pipefail -c ${quote(script)} 2>&1); do
      ((SECONDS < ${seconds})) || { echo "$printed"; exit 1; }
      sleep 2
    done
    echo "$printed"`;
    return this.succeed(loop, { ...options, timeoutMs: seconds * 1000 + patienceMs });
  }

  /** Copies a file in. `folders` is much faster for a large one. */
  async put(file: string, path: string): Promise<void> {
    const mode = (statSync(file).mode & 0o777).toString(8);
    await this.succeed(`install -D -m ${mode} /dev/stdin ${quote(path)}`, { input: readFileSync(file) });
  }

  /** Returns a port on our loopback that leads to an address in the guest. */
  async forward(port: number, host = "127.0.0.1"): Promise<number> {
    const ours = await freePort();
    await output("ssh", this.#ssh("-O", "forward", "-L", `127.0.0.1:${ours}:${host}:${port}`, "root@guest"));
    return ours;
  }

  /** Makes a port of our loopback appear on every address of the guest. */
  async expose(port: number, guestPort = port): Promise<void> {
    await output("ssh", this.#ssh("-O", "forward", "-R", `${guestPort}:127.0.0.1:${port}`, "root@guest"));
  }

  /** Ends the login session that a user's commands have shared. */
  async logOut(user: User): Promise<void> {
    await output("ssh", this.#ssh("-O", "exit", `${user}@guest`));
  }

  async stop(): Promise<void> {
    if (!keep) await powerOff(this.#folder);
  }

  #ssh(...args: string[]): string[] {
    return ["-F", join(this.#folder, "ssh_config"), ...args];
  }
}

export async function startGuest(options: GuestOptions): Promise<Guest> {
  const image = process.env.TOLLBOX_VM_IMAGE;
  if (!image) throw new Error("Run this through integration-tests/vm/run, which makes the guest's image.");
  const folder = join(checkout, "build/vm", options.name);
  const guest = new Guest(folder);
  if (keep && runningQemu(folder)) return guest;
  await powerOff(folder);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });

  const folders = Object.entries(options.folders ?? {});
  const disks = await Promise.all(folders.map(([, source], index) => makeDisk(source, join(folder, `${index}.img`))));
  const port = await freePort();
  writeFileSync(join(folder, "ssh_config"), sshConfig(image, port));
  const log = openSync(join(folder, "console.log"), "a");
  // Unless it is to be kept, it ends with this process, however that ends.
  const command = ["--pdeathsig", keep ? "clear" : "KILL", "qemu-system-x86_64", ...qemuArguments(options, image, disks, port)];
  const qemu = spawn("setpriv", [...command, "-pidfile", join(folder, "qemu.pid")], { stdio: ["ignore", log, log], detached: keep });
  await once(qemu, "spawn");
  qemu.unref();

  for (const deadline = Date.now() + patienceMs; (await guest.run("true")).exitCode !== 0; await sleep(1000)) {
    if (qemu.exitCode === null && qemu.signalCode === null && Date.now() < deadline) continue;
    throw new Error(`The guest did not boot:\n${readFileSync(join(folder, "console.log"), "utf8").slice(-4000)}`);
  }
  for (const [index, [place]] of folders.entries()) {
    await guest.succeed(`mount --mkdir /dev/vd${String.fromCharCode(97 + index)} ${quote(place)}`);
  }
  // QEMU has them open.
  for (const disk of disks) rmSync(disk);
  return guest;
}

async function makeDisk(source: string, disk: string): Promise<string> {
  const { exitCode, stderr } = await run("mke2fs", ["-q", "-t", "ext4", "-O", "^has_journal", "-d", source, disk, "16G"], patienceMs);
  if (exitCode !== 0) throw new Error(`${source} could not be put on a disk: ${stderr}`);
  return disk;
}

/** Some hosts have a /dev/kvm with no hardware behind it, which cannot boot an ordinary kernel. */
function hasKvm(): boolean {
  try {
    accessSync("/dev/kvm", constants.R_OK | constants.W_OK);
    return /\b(vmx|svm)\b/.test(readFileSync("/proc/cpuinfo", "utf8"));
  } catch {
    return false;
  }
}

function qemuArguments({ memoryMib, cpus, ownClock }: GuestOptions, image: string, disks: string[], port: number): string[] {
  const file = (path: string) => `file=${path.replaceAll(",", ",,")},format=raw,cache=unsafe`;
  const kernelOptions = [
    "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1",
    "mitigations=off init_on_alloc=0 nowatchdog cryptomgr.notests tsc=reliable",
    "systemd.getty_auto=0 systemd.default_timeout_start_sec=600",
  ];
  // Newer processors' vector and string instructions are slower to emulate than what they replace.
  const emulation = ["-accel", "tcg", "-cpu", "Westmere", ...(ownClock ? ["-icount", "shift=2"] : [])];
  return [
    ...(hasKvm() ? ["-accel", "kvm", "-cpu", "host"] : emulation),
    ...["-smp", `${cpus}`, "-m", `${memoryMib}`, "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"],
    ...["-kernel", join(image, "kernel"), "-append", kernelOptions.join(" "), "-device", "virtio-rng-pci"],
    ...["-drive", `${file(join(image, "root.img"))},snapshot=on,if=none,id=root`, "-device", "nvme,drive=root,serial=root"],
    ...disks.flatMap((disk) => ["-drive", `${file(disk)},if=virtio`]),
    ...["-netdev", `user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:${port}-:22`, "-device", "virtio-net-pci,netdev=net,romfile="],
  ];
}

const sshConfig = (image: string, port: number): string => `HostName 127.0.0.1
Port ${port}
HostKeyAlias guest
UserKnownHostsFile "${join(image, "known_hosts")}"
IdentityFile "${join(image, "key")}"
IdentitiesOnly yes
BatchMode yes
ConnectTimeout 10
LogLevel ERROR
ControlMaster auto
ControlPath "${join(tmpdir(), "tollbox-vm-%C")}"
ControlPersist yes
`;

/** The id of the QEMU that was started for this folder, while it runs. */
function runningQemu(folder: string): number | undefined {
  const file = join(folder, "qemu.pid");
  const pid = existsSync(file) ? readFileSync(file, "utf8").trim() : "";
  return pid && commandLine(pid).includes(file) ? Number(pid) : undefined;
}

async function powerOff(folder: string): Promise<void> {
  const pid = runningQemu(folder);
  if (pid) process.kill(pid, "SIGKILL");
  while (runningQemu(folder)) await sleep(50);
}
