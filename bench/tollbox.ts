import { Stack } from "../integration-tests/harness/stack.ts";

const refusing = (path: string) => ({
  deny_if: [{ conditions: [{ path, op: "regex", value: String.raw`\bforbidden\b` }] }],
});

/** Refuses what it does not list, and reads the arguments of each measured call. */
const policy = {
  version: "1",
  default: "deny",
  tools: {
    hash_generate: refusing("args.input"),
    exec: refusing("args.command"),
    sandbox_exec: refusing("args.command"),
    tool_compute_sandbox: refusing("args.python_code"),
    "sandbox.run": refusing("args.code"),
  },
};

/** All that differs from the defaults. docs/performance.md says why. */
const config = {
  local: { first_call: false },
  payment: { allowances: { max_debt: "50" } },
};

/** Starts `tollbox up` on a new chain and a new database. */
export function startStack(): Promise<Stack> {
  return Stack.start({ plain: true, config, policy });
}

/** Fails if a service died meanwhile, or does not stop cleanly. */
export async function withStack<T>(use: (stack: Stack) => Promise<T>): Promise<T> {
  const stack = await startStack();
  let keepFiles = true;
  try {
    const result = await use(stack);
    keepFiles = false;
    return result;
  } finally {
    await stack.close({ keepFiles });
  }
}
