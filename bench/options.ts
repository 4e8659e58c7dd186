import { parseArgs } from "node:util";

import { type Side, sides } from "./row.ts";

export const usage = (rowNames: string[]): string => `Usage: bench/run [OPTION...]

  --only ROW,...     ${rowNames.join(", ")}
  --side SIDE        Run only tollbox, or only baseline
  --turns N          How often each side runs; 3 by default, and fewer in some rows
  --seconds N        How long each turn is timed, in place of the row's own length
  --quick            One tiny turn, which shows only that the rows work
  --detail           Also print each process's CPU time, and each step's time
  --json FILE        Also write the result there
  --soak [MINUTES]   In place of the rows, a mixed load that must leave the services flat; 10 by default
  --publish FILE...  Run nothing, and rewrite docs/performance.md from what --json wrote. A later
                     file's rows replace an earlier one's.
`;

export interface Options {
  help: boolean;
  rows: string[];
  sides: Side[];
  turns: number;
  seconds?: number;
  quick: boolean;
  detail: boolean;
  json?: string;
  soakMinutes?: number;
  publish: string[];
}

function positive(name: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (Number(text) > 0 && Number(text) < Infinity) return Number(text);
  throw new Error(`--${name} takes a number above 0, not "${text}".`);
}

function among<T extends string>(name: string, text: string | undefined, choices: readonly T[]): T[] {
  const chosen: string[] = text?.split(",") ?? [...choices];
  const unknown = chosen.find((choice) => !choices.includes(choice as T));
  if (unknown !== undefined) throw new Error(`--${name} has no "${unknown}". Choose from ${choices.join(", ")}.`);
  return choices.filter((choice) => chosen.includes(choice));
}

export function parseOptions(args: string[], rowNames: string[]): Options {
  const text = { type: "string" } as const;
  const flag = { type: "boolean", default: false } as const;
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      ...{ only: text, side: text, turns: text, seconds: text, json: text },
      ...{ quick: flag, detail: flag, soak: flag, publish: flag, help: flag },
    },
  });
  const { help, quick, detail, json, soak, publish } = values;
  const stray = publish ? undefined : positionals[soak ? 1 : 0];
  if (stray !== undefined) throw new Error(`No option takes "${stray}". See --help.`);
  if (publish && (soak || positionals.length === 0)) throw new Error("--publish takes files, and runs nothing.");
  const turns = positive("turns", values.turns) ?? (quick ? 1 : 3);
  if (!Number.isInteger(turns)) throw new Error(`--turns takes a whole number, not ${turns}.`);
  return {
    help,
    rows: among("only", values.only, rowNames),
    sides: among("side", values.side, sides),
    turns,
    seconds: positive("seconds", values.seconds),
    quick,
    detail,
    json,
    soakMinutes: soak ? (positive("soak", positionals[0]) ?? 10) : undefined,
    publish: publish ? positionals : [],
  };
}
