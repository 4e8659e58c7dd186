import type { Row } from "../row.ts";
import { allowance } from "./allowance.ts";
import { log } from "./log.ts";
import { memory } from "./memory.ts";
import { sandboxRows } from "./sandboxes.ts";
import { x402Many, x402One } from "./x402.ts";

export const rows: Row[] = [x402Many, x402One, allowance, ...sandboxRows, memory, log];
