import { type KeyObject, verify } from "node:crypto";
import type { IncomingMessage } from "node:http";

import { x402Facilitator } from "@x402/core/facilitator";
import type { PaymentPayload, PaymentRequirements } from "@x402/core/types";
import { toFacilitatorEvmSigner } from "@x402/evm";
import { registerExactEvmScheme } from "@x402/evm/exact/facilitator";
import { extractDiscoveryInfo } from "@x402/extensions/bazaar";
import { createWalletClient, http, nonceManager, publicActions } from "viem";
import { mnemonicToAccount } from "viem/accounts";
import { baseSepolia } from "viem/chains";

import { type JsonAnswer, JsonService } from "./json-service.ts";

type Door = (request: IncomingMessage) => boolean;

const sent = { transaction: `0x${"11".repeat(32)}`, network: "eip155:84532" };

/** Answers from /settle with which no money has moved. */
export const evasions = {
  lie: { status: 200, body: { success: true, ...sent } },
  pending: { status: 200, body: { success: false, errorReason: "settlement_pending", ...sent } },
  broken: { status: 500, body: { success: false, errorReason: "unexpected_settle_error" } },
  /** Coinbase's, when the month's free settlements are used up. /verify still passes. */
  unpaidBill: { status: 402, body: { errorType: "payment_method_required", errorMessage: "Add one." } },
} satisfies Record<string, JsonAnswer>;

/** The official facilitator behind its usual three routes, with a gas key of its own. */
export class Facilitator extends JsonService {
  /** Whom it lets in. */
  door: Door = () => true;
  /** What it answers at /settle, in place of settling. */
  evasion?: JsonAnswer;
  /** The payers whose addresses it takes for risky. */
  readonly screenedOut = new Set<string>();
  /** What its directory has learnt from the payments that it settled, by URL. */
  readonly directory = new Map<string, object>();
  readonly #official = new x402Facilitator();

  constructor(rpcUrl: string) {
    super();
    const account = mnemonicToAccount("test ".repeat(11) + "junk", { addressIndex: 9, nonceManager });
    const options = { account, chain: baseSepolia, transport: http(rpcUrl), pollingInterval: 50 };
    const client = { ...createWalletClient(options).extend(publicActions), address: account.address };
    const signer = toFacilitatorEvmSigner(client as Parameters<typeof toFacilitatorEvmSigner>[0]);
    registerExactEvmScheme(this.#official, { signer, networks: "eip155:84532" });
  }

  protected async answer(request: IncomingMessage, body: string): Promise<JsonAnswer> {
    if (!this.door(request)) return { status: 401, body: "Unauthorized" };
    if (request.url === "/supported") return { status: 200, body: this.#official.getSupported() };
    const { paymentPayload: payload, paymentRequirements: terms } = JSON.parse(body) as {
      paymentPayload: PaymentPayload;
      paymentRequirements: PaymentRequirements;
    };
    if ([...this.screenedOut].some((address) => body.includes(address))) {
      return { status: 403, body: { errorType: "kyt_risk_detected", errorMessage: "Declined." } };
    }
    if (request.url === "/verify") {
      return { status: 200, body: await this.#official.verify(payload, terms) };
    }
    if (this.evasion) return this.evasion;
    const settled = await this.#official.settle(payload, terms);
    const listing = settled.success && extractDiscoveryInfo(payload, terms);
    if (listing) this.directory.set(listing.resourceUrl, listing);
    return { status: 200, body: settled };
  }
}

/** Wants a token as the Coinbase Developer Platform's SDK makes them, for this very request. */
export function cdpDoor(keyId: string, key: KeyObject): Door {
  const ecdsa = key.asymmetricKeyType === "ec";
  const read = (part: string) =>
    JSON.parse(Buffer.from(part, "base64url").toString() || "{}") as Record<string, unknown>;
  return ({ method, url, headers }) => {
    const token = headers.authorization?.replace("Bearer ", "") ?? "";
    const [header = "", claims = "", signature = ""] = token.split(".");
    if (!signature) return false;
    const { alg, kid, nonce } = read(header);
    const { iss, sub, uris, nbf, exp } = read(claims);
    const now = Date.now() / 1000;
    const found = [alg, kid, typeof nonce, iss, sub, uris];
    const uri = `${method} ${headers.host}${url}`;
    const wanted = [ecdsa ? "ES256" : "EdDSA", keyId, "string", "cdp", keyId, [uri]];
    return (
      JSON.stringify(found) === JSON.stringify(wanted) &&
      Number(nbf) <= now &&
      now < Number(exp) &&
      verify(
        ecdsa ? "sha256" : null,
        Buffer.from(`${header}.${claims}`),
        { key, dsaEncoding: "ieee-p1363" },
        Buffer.from(signature, "base64url"),
      )
    );
  };
}
