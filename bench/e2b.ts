import type { Sandbox } from "e2b";

import type { Stack } from "../integration-tests/harness/stack.ts";

/** E2B's SDK, pointed at a stack. It is loaded only for those who use it. */
export async function e2bOn(stack: Stack): Promise<typeof Sandbox> {
  // The domain's default is a public host.
  Object.assign(process.env, stack.about.e2b, { E2B_DOMAIN: "localhost" });
  delete process.env.E2B_DEBUG;
  return (await import("e2b")).Sandbox;
}
