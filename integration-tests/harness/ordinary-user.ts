import { chownSync, existsSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";

import { programFolder, run } from "./programs.ts";

export const ordinaryUid = 65534;

const quote = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`;

/** Why the tests cannot become another user here, or false if they can. */
export async function cannotChangeUser(): Promise<string | false> {
  if (process.getuid?.() !== 0) return "every other test already runs as an ordinary user";
  const { exitCode, stderr } = await run("unshare", ["--mount", "true"]);
  return exitCode !== 0 && `no mount namespace can be made: ${stderr.trim()}`;
}

/** Why this user cannot run a shop, whose sandboxes need a user of their own, or false if they can. */
export const cannotSell =
  process.getuid?.() !== 0 && !existsSync("/usr/bin/newuidmap") && "selling needs root, or the package uidmap";

function outermostClosedFolder(path: string): string | undefined {
  if (path === "/") return undefined;
  const parent = dirname(path);
  return outermostClosedFolder(parent) ?? (statSync(parent).mode & 0o001 ? undefined : parent);
}

/**
 * Gives `folder` to an ordinary user, and returns a command that runs its arguments as that user.
 * The build and its libraries may lie below a closed folder, such as root's home. In a private
 * mount namespace, that is covered by a folder that holds only those, so no mode changes on disk.
 */
export function asOrdinaryUser(folder: string): string[] {
  chownSync(folder, ordinaryUid, ordinaryUid);
  const cache = process.env.TOLLBOX_CACHE ?? join(homedir(), ".cache/tollbox");
  const hidden = [dirname(programFolder), cache]
    .map((path) => realpathSync(path))
    .filter(outermostClosedFolder);
  const covers = new Set(hidden.flatMap((path) => outermostClosedFolder(path) ?? []));
  const script = [
    ...hidden.map((path, n) => `exec ${n + 3}<${quote(path)}`),
    ...[...covers].map((cover) => `mount -n -t tmpfs -o mode=755 tmpfs ${quote(cover)}`),
    ...hidden.flatMap((path, n) => [
      `mkdir -p ${quote(path)}`,
      `mount -n --no-canonicalize --bind /proc/self/fd/${n + 3} ${quote(path)}`,
      `exec ${n + 3}<&-`,
    ]),
    `cd ${quote(folder)}`,
    `HOME=$PWD exec setpriv --reuid ${ordinaryUid} --regid ${ordinaryUid} --clear-groups "$@"`,
  ];
  return ["unshare", "--mount", "--propagation", "private", "sh", "-ec", script.join("\n"), "sh"];
}
