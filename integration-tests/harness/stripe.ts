import { randomBytes } from "node:crypto";
import type { IncomingMessage } from "node:http";

import { stripe } from "mppx/client";

import { type JsonAnswer, JsonService } from "./json-service.ts";
import type { Payer } from "./mpp.ts";

/** What charging a card leads to. */
export type Card = "succeeded" | "processing" | "requires_action" | "declined";

interface Intent {
  id: string;
  amount: number;
  currency: string;
  status: string;
}

const newId = (prefix: string) => `${prefix}_${randomBytes(12).toString("hex")}`;

const failure = (status: number, type: string, message: string): JsonAnswer => ({
  status,
  body: { error: { type, message } },
});

/** A stand-in for Stripe: tokens that work once, payment intents, and idempotency keys. */
export class FakeStripe extends JsonService {
  readonly secretKey = newId("sk_test");
  intents: Intent[] = [];
  readonly #tokens = new Map<string, { card: Card; maxCents: number }>();
  readonly #answered = new Map<string, { body: string; answer: JsonAnswer }>();

  /** The cents of each payment that went through. */
  get charges(): number[] {
    return this.intents.filter(({ status }) => status === "succeeded").map(({ amount }) => amount);
  }

  /** A shared payment token, as a buyer's wallet would get one. */
  grant(maxCents: number, card: Card = "succeeded"): string {
    const token = newId("spt");
    this.#tokens.set(token, { card, maxCents });
    return token;
  }

  /** mppx's method, which gets a new token for each challenge unless it is given one. */
  payer(token?: string): Payer {
    return stripe.charge({
      paymentMethod: "pm_card_visa",
      createToken: ({ amount }) => Promise.resolve(token ?? this.grant(Number(amount))),
    });
  }

  override reset(): void {
    super.reset();
    this.intents = [];
  }

  protected answer({ url, method, headers }: IncomingMessage, body: string): JsonAnswer {
    if (headers.authorization !== `Bearer ${this.secretKey}`) {
      return failure(401, "invalid_request_error", "Invalid API Key provided");
    }
    if (method !== "POST" || url !== "/v1/payment_intents") {
      const intent = this.intents.find(({ id }) => url === `/v1/payment_intents/${id}`);
      return intent ? { status: 200, body: intent } : failure(404, "invalid_request_error", "None");
    }
    const key = String(headers["idempotency-key"] ?? newId("none"));
    const earlier = this.#answered.get(key);
    if (earlier?.body === body) {
      return { ...earlier.answer, headers: { "Idempotent-Replayed": "true" } };
    }
    if (earlier) return failure(400, "idempotency_error", "The parameters differ");
    const answer = this.#charge(new URLSearchParams(body));
    this.#answered.set(key, { body, answer });
    return answer;
  }

  #charge(form: URLSearchParams): JsonAnswer {
    const token = form.get("shared_payment_granted_token") ?? "";
    const grant = this.#tokens.get(token);
    const amount = Number(form.get("amount"));
    if (!grant || amount < 50 || amount > grant.maxCents) {
      return failure(400, "invalid_request_error", `${token} cannot pay ${amount}`);
    }
    this.#tokens.delete(token);
    if (grant.card === "declined") return failure(402, "card_error", "Your card was declined.");
    const status = form.get("confirm") === "true" ? grant.card : "requires_confirmation";
    const intent = { id: newId("pi"), amount, currency: form.get("currency") ?? "", status };
    this.intents.push(intent);
    return { status: 200, body: { ...intent } };
  }
}
