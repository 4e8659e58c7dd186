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

interface Refund {
  id: string;
  payment_intent: string;
  amount: number;
  status: string;
}

const newId = (prefix: string) => `${prefix}_${randomBytes(12).toString("hex")}`;

const failure = (status: number, type: string, message: string): JsonAnswer => ({
  status,
  body: { error: { type, message } },
});

/** A stand-in for Stripe: tokens that work once, payment intents, refunds, idempotency keys. */
export class FakeStripe extends JsonService {
  readonly secretKey = newId("sk_test");
  intents: Intent[] = [];
  /** Newest first. */
  refunds: Refund[] = [];
  readonly #tokens = new Map<string, { card: Card; maxCents: number }>();
  readonly #answered = new Map<string, { body: string; answer: JsonAnswer }>();

  /** For `payment.stripe`. It puts the key in the environment, which a stack inherits. */
  config(): object {
    process.env.TEST_STRIPE_KEY = this.secretKey;
    return { url: this.url, secret_key_env: "TEST_STRIPE_KEY", network_id: "profile_1" };
  }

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

  /** Pays some of an intent back, or all that is left, as the dashboard would. */
  refund(intent: string, cents?: number): JsonAnswer {
    const paid = this.intents.find(({ id, status }) => id === intent && status === "succeeded");
    const left = this.#refundsOf(intent).reduce((sum, { amount }) => sum - amount, paid?.amount ?? 0);
    if (left <= 0) return failure(400, "invalid_request_error", "There is nothing to refund");
    const amount = cents ?? left;
    if (!(amount > 0 && amount <= left)) return failure(400, "invalid_request_error", "Invalid amount");
    this.refunds.unshift({ id: newId("re"), payment_intent: intent, amount, status: "succeeded" });
    return { status: 200, body: { ...this.refunds[0] } };
  }

  override reset(): void {
    super.reset();
    this.intents = [];
    this.refunds = [];
  }

  protected answer({ url, method, headers }: IncomingMessage, body: string): JsonAnswer {
    if (headers.authorization !== `Bearer ${this.secretKey}`) {
      return failure(401, "invalid_request_error", "Invalid API Key provided");
    }
    if (method === "GET") {
      const { pathname, searchParams } = new URL(url ?? "", this.url);
      if (pathname === "/v1/refunds") {
        return { status: 200, body: { data: this.#refundsOf(searchParams.get("payment_intent")) } };
      }
      const intent = this.intents.find(({ id }) => url === `/v1/payment_intents/${id}`);
      return intent ? { status: 200, body: intent } : failure(404, "invalid_request_error", "None");
    }
    const key = String(headers["idempotency-key"] ?? newId("none"));
    const earlier = this.#answered.get(key);
    if (earlier?.body === body) {
      return { ...earlier.answer, headers: { "Idempotent-Replayed": "true" } };
    }
    if (earlier) return failure(400, "idempotency_error", "The parameters differ");
    const form = new URLSearchParams(body);
    let answer = failure(404, "invalid_request_error", "No such route");
    if (url === "/v1/payment_intents") answer = this.#charge(form);
    if (url === "/v1/refunds") answer = this.refund(form.get("payment_intent") ?? "", Number(form.get("amount")));
    this.#answered.set(key, { body, answer });
    return answer;
  }

  #refundsOf(intent: string | null): Refund[] {
    return this.refunds.filter((refund) => refund.payment_intent === intent);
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
