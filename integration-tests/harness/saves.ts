// What a save must keep, and what a store holds.

import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";

import type { Session } from "./sessions.ts";

const plant = String.raw`set -e
git init -q project; cd project; echo one > file; git add file
git -c user.name=Ann -c user.email=ann@example.com commit -qm first; cd ..
python3 - <<'END'
import os
for folder in range(50):
    os.makedirs(f"many/{folder}")
    for name in range(100):
        with open(f"many/{folder}/{name}.txt", "w") as file:
            file.write(f"{folder} {name}\n" * name)
END
mkdir -p empty/inner "$(printf 'long%.0s' {1..60})/résumé 100%" sealed
echo 'echo hi' > tool; chmod 751 tool; ln tool same-tool; mkfifo pipe
ln -s many/1/1.txt near; ln -s /etc/passwd far; ln -s nowhere broken
echo in > sealed/file; chmod 400 sealed/file; chmod 500 sealed
touch -d '2001-02-03 04:05:06' tool empty; touch -h -d '2002-03-04 05:06:07' near
echo home > ~/.profile; echo scratch > /tmp/scratch`;

const survey = String.raw`set -eo pipefail; cd /; export LC_ALL=C
find workspace home/user -mindepth 1 \( -type d -printf '%p/ %m %Ts\n' -o -printf '%p %y %m %n %Ts %l\n' \) | sort > /tmp/list
find workspace home/user -type f -print0 | sort -z | xargs -0 cat | sha256sum
sha256sum < /tmp/list; grep -c '^workspace/many/.*txt ' /tmp/list; grep -vE '/(many|\.git)/' /tmp/list
git -C workspace/project log --format='%H %s'`;

/** Digests of every name, type, mode, link, time and byte, and in full what is odd among them. */
export const treeOf = (session: Session): Promise<string> => session.run(survey);

/** Makes a git repository, 5,000 files and one of each odd thing, and gives the tree. */
export async function plantTree(session: Session): Promise<string> {
  await session.run(plant);
  const tree = await treeOf(session);
  assert.match(tree, /^5000$[^]*^home\/user\/.profile f[^]*^workspace\/tool f 751 2 981173106 $[^]* first$/m);
  return tree;
}

/** The names of the objects in a store that is a folder. */
export function objectsIn(folder: string): string[] {
  if (!existsSync(folder)) return [];
  try {
    const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    return files.map(({ parentPath, name }) => relative(folder, join(parentPath, name)));
  } catch (error) {
    // A holder's folder went while it was being listed.
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return objectsIn(folder);
    throw error;
  }
}
