import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Notes something to close at the end, last first. It is told whether the work failed. */
export type Defer = (close: (failed: boolean) => unknown) => void;

export async function withCleanup<T>(work: (defer: Defer) => Promise<T>): Promise<T> {
  let failed = true;
  await using closers = new AsyncDisposableStack();
  const result = await work((close) => closers.defer(async () => void (await close(failed))));
  failed = false;
  return result;
}

/** A new folder, which is removed at the end. */
export function temporaryFolder(defer: Defer, parent = tmpdir()): string {
  const folder = mkdtempSync(join(parent, "tollbox-bench-"));
  defer(() => rmSync(folder, { recursive: true }));
  return folder;
}
