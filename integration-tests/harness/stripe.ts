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
  created: number;
  metadata: Record<string, string>;
  cancellation_reason?: string | null;
}

interface Dispute {
  id: string;
  payment_intent: string;
  status: string;
  created: number;
}

interface Refund {
  id: string;
  payment_intent: string;
  amount: number;
  status: string;
}

const newId = (prefix: string) => `${prefix}_${randomBytes(12).toString("hex")}`;

const now = () => Math.floor(Date.now() / 1000);
const tokenField = "payment_method_data[shared_payment_granted_token]";

const failure = (status: number, type: string, message: string, more = {}): JsonAnswer => ({
  status,
  body: { error: { type, message, ...more } },
});
const invalid = (message: string, more = {}) => failure(400, "invalid_request_error", message, more);

/** Newest first. Its pages are short, so that a few items fill several. */
function list(all: { id: string; created: number }[], query: URLSearchParams): JsonAnswer {
  const recent = all.filter(({ created }) => created >= Number(query.get("created[gte]"))).toReversed();
  const rest = recent.slice(recent.findIndex(({ id }) => id === query.get("starting_after")) + 1);
  return { status: 200, body: { data: rest.slice(0, 2), has_more: rest.length > 2 } };
}

/** A stand-in for Stripe: tokens that work once, payment intents, refunds, disputes, idempotency keys. */
export class FakeStripe extends JsonService {
  readonly secretKey = newId("sk_test");
  intents: Intent[] = [];
  /** Newest first. */
  refunds: Refund[] = [];
  disputes: Dispute[] = [];
  /** If set, the key is refused, or it may not read disputes, or every new charge is with this code. */
  fault?: "key" | "disputes" | "parameter_unknown" | "testmode_charges_only" | "something_new";
  readonly #tokens = new Map<string, { card: Card; maxCents: number; spent?: boolean }>();
  readonly #answered = new Map<string, { body: string; answer: JsonAnswer }>();

  /** For `payment.stripe`. It puts the key in the environment, which a stack inherits. */
  config(more: object = {}): object {
    process.env.TEST_STRIPE_KEY = this.secretKey;
    return { url: this.url, secret_key_env: "TEST_STRIPE_KEY", network_id: "profile_1", ...more };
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

  /** Does as a buyer's wallet can at any time: passes 3-D Secure, if the intent still waits for it. */
  authenticate(intent: Intent): void {
    if (intent.status === "requires_action") intent.status = "succeeded";
  }

  dispute(intent: string, status = "needs_response"): Dispute {
    const dispute = { id: newId("du"), payment_intent: intent, status, created: now() };
    this.disputes.push(dispute);
    return dispute;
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
    this.disputes = [];
    this.fault = undefined;
  }

  protected answer({ url, method, headers }: IncomingMessage, body: string): JsonAnswer {
    if (headers.authorization !== `Bearer ${this.secretKey}` || this.fault === "key") {
      return failure(401, "invalid_request_error", "Invalid API Key provided");
    }
    const { pathname, searchParams } = new URL(url ?? "", this.url);
    if (method === "GET") return this.#read(pathname, searchParams);
    const form = new URLSearchParams(body);
    // Stripe does not remember a request whose parameters it refuses.
    if (form.has("shared_payment_granted_token") || this.fault === "parameter_unknown") {
      return invalid(`Received unknown parameter: ${tokenField}`, { code: "parameter_unknown", param: tokenField });
    }
    const key = String(headers["idempotency-key"] ?? newId("none"));
    const earlier = this.#answered.get(key);
    if (earlier?.body === body) {
      return { ...earlier.answer, headers: { "Idempotent-Replayed": "true" } };
    }
    if (earlier) return failure(400, "idempotency_error", "The parameters differ");
    let answer = failure(404, "invalid_request_error", "No such route");
    if (url === "/v1/payment_intents") answer = this.#charge(form);
    if (url === "/v1/refunds") answer = this.refund(form.get("payment_intent") ?? "", Number(form.get("amount")));
    const cancelled = this.intents.find(({ id }) => url === `/v1/payment_intents/${id}/cancel`);
    if (cancelled) answer = this.#cancel(cancelled, form);
    this.#answered.set(key, { body, answer });
    return answer;
  }

  #refundsOf(intent: string | null): Refund[] {
    return this.refunds.filter((refund) => refund.payment_intent === intent);
  }

  #read(path: string, query: URLSearchParams): JsonAnswer {
    if (path === "/v1/refunds") return { status: 200, body: { data: this.#refundsOf(query.get("payment_intent")) } };
    if (path === "/v1/disputes" && this.fault === "disputes") return failure(403, "invalid_request_error", "Not allowed");
    if (path === "/v1/disputes") return list(this.disputes, query);
    if (path === "/v1/payment_intents") {
      const expands = query.get("expand[]") === "data.latest_charge";
      const charge = ({ id }: Intent) => ({
        amount_refunded: this.#refundsOf(id).reduce((sum, { amount }) => sum + amount, 0),
      });
      return list(this.intents.map((each) => ({ ...each, latest_charge: expands ? charge(each) : "ch_1" })), query);
    }
    const intent = this.intents.find(({ id }) => path === `/v1/payment_intents/${id}`);
    return intent ? { status: 200, body: intent } : failure(404, "invalid_request_error", "None");
  }

  #cancel(intent: Intent, form: URLSearchParams): JsonAnswer {
    if (!intent.status.startsWith("requires_")) {
      return invalid(`Its status is ${intent.status}.`, { code: "payment_intent_unexpected_state" });
    }
    Object.assign(intent, { status: "canceled", cancellation_reason: form.get("cancellation_reason") });
    return { status: 200, body: { ...intent } };
  }

  // Of the refusals of a token, only that of an unknown one has a code.
  #charge(form: URLSearchParams): JsonAnswer {
    if (this.fault && this.fault !== "disputes") return invalid("This charge cannot be made.", { code: this.fault });
    const token = form.get(tokenField) ?? "";
    const grant = this.#tokens.get(token);
    const amount = Number(form.get("amount"));
    if (amount < 50) return invalid("The amount is too small.", { code: "amount_too_small", param: "amount" });
    if (!grant) return invalid(`No such shared_payment_token: '${token}'`, { code: "resource_missing", param: tokenField });
    if (grant.spent) return invalid("The shared payment granted token is deactivated.");
    if (amount > grant.maxCents) return invalid("The amount is more than this shared payment granted token allows.");
    if (grant.card === "declined") return failure(402, "card_error", "Your card was declined.", { code: "card_declined" });
    grant.spent = true;
    const status = form.get("confirm") === "true" ? grant.card : "requires_confirmation";
    const metadata = Object.fromEntries(
      [...form].filter(([name]) => name.startsWith("metadata[")).map(([name, value]) => [name.slice(9, -1), value]),
    );
    const intent = { id: newId("pi"), amount, currency: form.get("currency") ?? "", status, created: now(), metadata };
    this.intents.push(intent);
    return { status: 200, body: { ...intent } };
  }
}
