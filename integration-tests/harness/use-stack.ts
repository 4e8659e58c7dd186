import { after, afterEach, beforeEach } from "node:test";

import { Stack, type StackOptions } from "./stack.ts";

/**
 * One stack for a file's tests, which run in turn. Each starts with no trap set and all counts at
 * zero. After a failure the stack's folder is kept.
 */
export async function useStack(options: StackOptions = {}): Promise<Stack> {
  const stack = await Stack.start(options);
  let keepFiles = false;
  beforeEach(() => stack.reset());
  afterEach((context) => {
    keepFiles ||= "passed" in context && !context.passed;
  });
  after(() => stack.close({ keepFiles }));
  return stack;
}
