import type { Row } from "../row.ts";
import { resume, transfer } from "./files.ts";
import { log } from "./log.ts";
import { memory } from "./memory.ts";
import { sandboxRows } from "./sandboxes.ts";
import { sessionCommand, sessionsIdle, sessionStart } from "./sessions.ts";
import { storage } from "./storage.ts";
import { task } from "./task.ts";
import { toolRows } from "./tools.ts";
import { x402Many, x402One } from "./x402.ts";

export const rows: Row[] = [
  ...[x402Many, x402One, ...toolRows, ...sandboxRows],
  ...[sessionCommand, sessionStart, resume, transfer, sessionsIdle, task],
  ...[storage, memory, log],
];
