import { after, afterEach, beforeEach } from "node:test";

import { Stack, type StackOptions } from "./stack.ts";

/** Calls `close` after the file's last test, and tells it whether one failed. */
export function closeAfterTests(close: (failed: boolean) => Promise<void>): void {
  let failed = false;
  afterEach((context) => {
    failed ||= "passed" in context && !context.passed;
  });
  after(() =>
    close(failed).catch((error: unknown) => {
      // The later hooks will not run, and a server that they would have closed keeps Node alive.
      setTimeout(() => process.exit(1), 2000).unref();
      throw error;
    }),
  );
}

/**
 * One stack for a file's tests, which run in turn. Each starts with no trap set and all counts at
 * zero. After a failure the stack's folder is kept.
 */
export async function useStack(options: StackOptions = {}): Promise<Stack> {
  const stack = await Stack.start(options);
  beforeEach(() => stack.reset());
  closeAfterTests((keepFiles) => stack.close({ keepFiles }));
  return stack;
}
