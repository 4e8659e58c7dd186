import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import type { Fetch } from "./http.ts";

const credentialHeaders = ["x-api-key", "authorization", "payment-authorization", "x-payment", "payment-signature", "sign-in-with-x"];
// Anything shorter may turn up in a log by chance.
const minLength = 16;

/** All that must stay out of a stack's logs. */
export class Secrets {
  readonly #known = new Set<string>();

  add(secret: string): void {
    const core = secret.trim().replace(/^(Bearer |0x)/i, "");
    if (core.length >= minLength) this.#known.add(core.toLowerCase());
  }

  /** Adds the content of each *.key file. */
  addKeysIn(folder: string): void {
    for (const name of readdirSync(folder).filter((name) => name.endsWith(".key"))) {
      this.add(readFileSync(join(folder, name), "utf8"));
    }
  }

  /** A fetch that adds each credential it sends, and the signature inside it. */
  readonly fetch: Fetch = (input, init) => {
    const request = new Request(input, init);
    for (const name of credentialHeaders) {
      const value = request.headers.get(name) ?? "";
      this.add(value);
      const decoded = Buffer.from(value.replace(/^Payment /, ""), "base64").toString();
      this.add(/"(?:signature|spt)":"(\w{1,66})/.exec(decoded)?.[1] ?? "");
    }
    return fetch(request);
  };

  foundIn(text: string): string[] {
    const lowered = text.toLowerCase();
    return [...this.#known].filter((secret) => lowered.includes(secret));
  }
}
