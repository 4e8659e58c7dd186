import { BaseError } from "viem";

type Fields = Record<string, string | number>;

/** One JSON object for each line, on standard error, as the services write them. */
export function log(level: "info" | "warning", message: string, fields: Fields = {}): void {
  const line = { time: new Date().toISOString(), level, service: "acp", message, ...fields };
  console.error(JSON.stringify(line));
}

/** An error in a few words. viem's long form quotes the node's URL, which may hold a secret. */
export function causeOf(error: unknown): string {
  if (error instanceof BaseError) return error.shortMessage;
  if (!(error instanceof Error)) return String(error);
  return error.cause ? `${error.message}: ${causeOf(error.cause)}` : error.message;
}
