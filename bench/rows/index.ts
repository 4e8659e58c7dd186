import type { Row } from "../row.ts";
import { allowance } from "./allowance.ts";
import { x402Many, x402One } from "./x402.ts";

export const rows: Row[] = [x402Many, x402One, allowance];
