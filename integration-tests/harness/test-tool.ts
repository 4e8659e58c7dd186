import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";

/** Installs a program that scripts/test-tool knows, however long that takes, and gives its path. */
export async function testTool(name: string): Promise<string> {
  const script = join(import.meta.dirname, "../../scripts/test-tool");
  return (await promisify(execFile)(script, [name])).stdout.trim();
}
