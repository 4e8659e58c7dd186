#include <absl/status/status_macros.h>
#include <absl/status/statusor.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <optional>
#include <string>

#include "common/config/config.h"
#include "common/http_client/http_client.h"
#include "common/telemetry/log.h"
#include "libs/crypto/crypto.h"
#include "libs/crypto/jwt_key.h"
#include "libs/evm/usdc.h"
#include "libs/json/json.h"
#include "libs/json/value.h"
#include "libs/text/text.h"
#include "payment-svc/chain/settings.h"
#include "payment-svc/protocols/protocol.h"
#include "payment-svc/rails/core/settlement_loop.h"
#include "payment-svc/rails/eip3009/authorizations.h"
#include "payment-svc/rails/eip3009/eip3009.h"
#include "payment-svc/records/payment.h"
#include "payment-svc/records/payment_store.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using json::Object;
using json::Value;

constexpr absl::Duration kAskTimeout = absl::Seconds(10);
// A facilitator answers /settle once the transaction is mined.
constexpr absl::Duration kSettleTimeout = absl::Seconds(25);
constexpr int64_t kTokenSeconds = 120;
// In multiples of replace_after: how long it may fail to settle a sound payment before it is taken
// to be refusing us.
constexpr int kFailingPatience = 3;

absl::Status Unanswered(std::string_view path, std::string_view why) {
  return absl::UnavailableError(absl::StrCat("the facilitator's ", path, ": ", why));
}

struct FacilitatorSettings {
  static FacilitatorSettings Read(const config::Section& section) {
    FacilitatorSettings facilitator{.url = ReadBaseUrl(section, ""),
                                    .token = section.Secret("token").value_or(""),
                                    .key_id = section.Text("key_id", "")};
    const std::optional<std::string> secret = section.Secret("key_secret");
    if (!secret && facilitator.key_id.empty()) return facilitator;
    facilitator.key = crypto::JwtKey::Parse(secret.value_or(""));
    if (!facilitator.key) {
      section.Reject("key_secret_file",
                     "must hold an Ed25519 key in base64, or a P-256 key in PEM");
    }
    if (facilitator.key_id.empty()) section.Reject("key_id", "is required with a key's secret");
    if (!facilitator.token.empty()) section.Reject("key_id", "is set, and so is a token; keep one");
    return facilitator;
  }

  std::string url;
  // A fixed bearer token, or a key that signs one for each call, or neither.
  std::string token;
  std::string key_id;
  std::optional<crypto::JwtKey> key;
};

// An x402 facilitator's HTTP API, in version 2 whichever envelope a payment came in. Calls block,
// and are thread-safe.
//   PermissionDenied  it refuses our credentials or our account
//   Unavailable       we could not find out
class FacilitatorClient {
 public:
  FacilitatorClient(const FacilitatorSettings& settings, const evm::Network& network, Clock clock)
      : settings_(settings), network_(network), clock_(std::move(clock)) {}

  // As Rail::CheckSetup.
  absl::Status CheckSupport() const {
    const absl::StatusOr<Value> reply = Call("/supported", nullptr, kAskTimeout);
    if (absl::IsUnavailable(reply.status())) return reply.status();
    if (!reply.ok()) return absl::FailedPreconditionError(reply.status().message());
    const auto fits = [&](const Value& kind) {
      return kind["x402Version"].AsInteger() == 2 && kind["scheme"].Text() == "exact" &&
             kind["network"].Text() == network_.Caip2();
    };
    const json::Array* kinds = (*reply)["kinds"].AsArray();
    if (kinds != nullptr && std::ranges::any_of(*kinds, fits)) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        "payment.facilitator.url does not list x402 version 2, scheme exact, on ", network_.Caip2(),
        " at /supported. Check the URL, or choose another facilitator."));
  }

  // Why it would not settle the payment, or nothing if it would.
  absl::StatusOr<std::optional<std::string>> Verify(const SignedAuthorization& payment,
                                                    std::string_view listing) const {
    ABSL_ASSIGN_OR_RETURN(const Value reply,
                          Call("/verify", Describe(payment, listing), kAskTimeout));
    if (reply["isValid"].AsBool() == true) return std::nullopt;
    const std::string_view why = reply["invalidReason"].Text();
    if (IsScreenedOut(reply)) return std::string(reply["errorType"].Text());
    if (why.empty() || why.starts_with("unexpected_")) return Unanswered("/verify", "no verdict");
    return std::string(why);
  }

  // OK if it says that it has broadcast the payment, and Aborted if it never will. Whatever this
  // gives, the payment may or may not go through.
  absl::Status Settle(const SignedAuthorization& payment, std::string_view listing) const {
    ABSL_ASSIGN_OR_RETURN(const Value reply,
                          Call("/settle", Describe(payment, listing), kSettleTimeout));
    if (reply["success"].AsBool() == true || IsPending(reply)) return absl::OkStatus();
    if (IsScreenedOut(reply)) return absl::AbortedError("the facilitator screens the payment out");
    return Unanswered("/settle", text::Quote(reply["errorReason"].Text()));
  }

 private:
  // Coinbase takes an address in the payment for a risky one.
  static bool IsScreenedOut(const Value& reply) {
    return reply["errorType"].Text() == "kyt_risk_detected";
  }

  static bool IsPending(const Value& reply) {
    return reply["errorReason"].Text() == "settlement_pending";
  }

  json::Value Describe(const SignedAuthorization& payment, std::string_view listing) const {
    const evm::TransferAuthorization& signed_terms = payment.authorization;
    const Value requirements =
        Object{{"scheme", "exact"},
               {"network", network_.Caip2()},
               {"amount", signed_terms.value.ToDecimal()},
               {"asset", network_.usdc.contract.ToString()},
               {"payTo", signed_terms.to.ToString()},
               {"maxTimeoutSeconds", 300},
               {"extra", Object{{"name", network_.usdc.name}, {"version", network_.usdc.version}}}};
    const Value authorization = Object{{"from", signed_terms.from.ToString()},
                                       {"to", signed_terms.to.ToString()},
                                       {"value", signed_terms.value.ToDecimal()},
                                       {"validAfter", signed_terms.valid_after.ToDecimal()},
                                       {"validBefore", signed_terms.valid_before.ToDecimal()},
                                       {"nonce", signed_terms.nonce.ToHex()}};
    const Value payload =
        Object{{"signature", crypto::ToHex(payment.signature)}, {"authorization", authorization}};
    Value sent = json::Parse(listing).value_or(Object());
    sent.Set("x402Version", 2);
    sent.Set("accepted", requirements);
    sent.Set("payload", payload);
    return Object{{"x402Version", 2},
                  {"paymentPayload", std::move(sent)},
                  {"paymentRequirements", requirements}};
  }

  // A GET if `body` is null.
  absl::StatusOr<json::Value> Call(std::string_view path, const Value& body,
                                   absl::Duration timeout) const {
    http_client::Request request{.method = body.IsNull() ? "GET" : "POST",
                                 .url = absl::StrCat(settings_.url, path),
                                 .headers = {{"Content-Type", "application/json"}},
                                 .body = json::Write(body),
                                 .timeout = timeout};
    if (const std::string token = BearerToken(request.method, request.url); !token.empty()) {
      request.headers.emplace_back("Authorization", "Bearer " + token);
    }
    const absl::StatusOr<http_client::Response> response = http_client::Send(request);
    if (!response.ok()) return Unanswered(path, response.status().message());
    const int status = response->status;
    if (status == 401) {
      return absl::PermissionDeniedError(
          "The facilitator answers 401. Check payment.facilitator.token_file, or key_id and "
          "key_secret_file.");
    }
    // Some give their verdict on a payment with a 400, a 402 or a 403.
    Value reply = json::Parse(response->body).value_or(Value());
    const bool has_verdict = !reply["isValid"].IsNull() || !reply["success"].IsNull();
    if ((status == 402 || status == 403) && !has_verdict && !IsScreenedOut(reply)) {
      return absl::PermissionDeniedError(absl::StrCat(
          "The facilitator answers ", status, " ", text::Quote(reply["errorType"].Text()), " at ",
          path, ". Check your account with it, and its payment method."));
    }
    if ((status == 429 || status >= 500) && !IsPending(reply)) {
      return Unanswered(path, absl::StrCat("HTTP ", status));
    }
    return reply;
  }

  // With a key, it is the Coinbase Developer Platform's token, which is good for one method and
  // URL.
  std::string BearerToken(std::string_view method, std::string_view url) const {
    if (!settings_.key) return settings_.token;
    const int64_t now = absl::ToUnixSeconds(clock_());
    const Value header = Object{{"alg", settings_.key->algorithm()},
                                {"kid", settings_.key_id},
                                {"typ", "JWT"},
                                {"nonce", absl::BytesToHexString(crypto::RandomBytes(16))}};
    const Value claims =
        Object{{"sub", settings_.key_id},
               {"iss", "cdp"},
               {"uris", json::Array{absl::StrCat(method, " ", url.substr(url.find("://") + 3))}},
               {"iat", now},
               {"nbf", now},
               {"exp", now + kTokenSeconds}};
    return settings_.key->Sign(json::Write(header), json::Write(claims));
  }

  const FacilitatorSettings settings_;
  const evm::Network& network_;
  const Clock clock_;
};

// Has an outside x402 facilitator submit authorizations, at its cost. Its word is not taken for
// anything: a payment is paid when the token's logs show it.
class Facilitator final : public Submitter {
 public:
  Facilitator(const FacilitatorSettings& settings, const Backend& backend)
      : chain_(backend.chain),
        authorizations_(chain_.node(), chain_.token()),
        client_(settings, chain_.settings().network, backend.clock),
        database_(backend.database),
        breakers_(backend.breakers),
        clock_(backend.clock),
        settling_(backend, kEip3009Method, chain_.settings().Name(),
                  std::bind_front(&Facilitator::Settle, this)) {}

  absl::Status CheckSetup() const override { return client_.CheckSupport(); }

  absl::StatusOr<std::optional<Problem>> Obstacle(const Claim& claim,
                                                  const Footprint& /*footprint*/,
                                                  const Block& /*head*/) const override {
    const absl::StatusOr<std::optional<std::string>> objection =
        client_.Verify(SignedAuthorization::Deserialize(claim.credential), claim.listing);
    if (absl::IsPermissionDenied(objection.status())) {
      breakers_.Trip(kEip3009Method, objection.status().message());
      return CannotSettle("our facilitator refuses us");
    }
    if (!objection.ok()) {
      log::Warning("cannot check a payment", {{"cause", objection.status()}});
      return CannotSettle("the facilitator does not answer");
    }
    return objection->transform([](const std::string& why) {
      if (why.contains("valid_after")) return Decline(reason::kTooEarly);
      return Decline(reason::kRejected, absl::StrCat("Our facilitator refuses this payment, with ",
                                                     text::Quote(why), ". Sign a new one."));
    });
  }

  void Wake() override { settling_.Wake(); }
  absl::Status Resubmit(const SignedAuthorization& payment) override {
    return client_.Settle(payment, "");
  }

 private:
  absl::StatusOr<Fate> Settle(const Payment& payment) const {
    if (payment.state != State::kSent) return Review(payment);
    ABSL_ASSIGN_OR_RETURN(
        const postgres::Row row, database_.LookUp([&](postgres::Transaction& sql) {
          return sql
              .QueryOne("SELECT listing, pending_until FROM payments WHERE id = $1",
                        {payment.claim.id})
              .value();
        }));
    if (clock_() < row.Time("pending_until")) return Review(payment);

    const ContractCall call = authorizations_.Transfer(chain_.settings().pay_to, SignedOf(payment));
    const absl::Status trial = chain_.node().Read(call, At::Pending()).status();
    // This is also how an earlier call that went through is found, and not made again.
    if (absl::IsAborted(trial)) {
      ABSL_ASSIGN_OR_RETURN(const Block block, ConfirmedBlock(payment));
      return authorizations_.ExplainRefusal(payment, trial.message(), block, clock_());
    }
    ABSL_RETURN_IF_ERROR(trial);

    absl::Status settled = HandOver(payment, row.Text("listing"));
    if (absl::IsPermissionDenied(settled)) return settled;
    ABSL_ASSIGN_OR_RETURN(const Fate fate, Review(payment));
    if (!std::holds_alternative<Undecided>(fate)) return fate;
    if (absl::IsAborted(settled)) return Refused{.reason = std::string(reason::kBlocked)};
    if (!settled.ok() || !row.IsNull("pending_until")) {
      ABSL_RETURN_IF_ERROR(CheckPatience(payment, settled));
    }
    ABSL_RETURN_IF_ERROR(settled);
    return fate;
  }

  // What it says that it has broadcast is given time to be mined, before it is asked again.
  absl::Status HandOver(const Payment& payment, std::string_view listing) const {
    ABSL_RETURN_IF_ERROR(client_.Settle(SignedOf(payment), listing));
    return database_.Transact([&](postgres::Transaction& sql) {
      payment_store::MarkPending(sql, payment.claim.id, clock_() + chain_.settings().replace_after);
    });
  }

  // For a payment that the token would take, and that the facilitator has failed to settle.
  absl::Status CheckPatience(const Payment& payment, const absl::Status& settled) const {
    if (clock_() - payment.captured_at < kFailingPatience * chain_.settings().replace_after) {
      return absl::OkStatus();
    }
    // A payer's code could pass our trial, and fail the facilitator's on purpose.
    ABSL_ASSIGN_OR_RETURN(const std::string code,
                          chain_.node().Code(SignedOf(payment).authorization.from));
    if (!code.empty()) return absl::OkStatus();
    return absl::PermissionDeniedError(absl::StrCat(
        "The facilitator does not settle a sound payment: ",
        settled.ok() ? "it says that it has, and the chain shows nothing" : settled.message()));
  }

  absl::StatusOr<Fate> Review(const Payment& payment) const {
    ABSL_ASSIGN_OR_RETURN(const Block block, ConfirmedBlock(payment));
    return authorizations_.FateAt(payment, block);
  }

  absl::StatusOr<Block> ConfirmedBlock(const Payment& payment) const {
    ABSL_ASSIGN_OR_RETURN(const Block head, chain_.node().GetBlock(At::Latest()));
    return chain_.ConfirmedBlock(head, payment.claim.terms.amount());
  }

  const Chain& chain_;
  const Authorizations authorizations_;
  const FacilitatorClient client_;
  postgres::Database& database_;
  Breakers& breakers_;
  const Clock clock_;
  SettlementLoop settling_;
};

}  // namespace

NewSubmitter ConfigureFacilitator(const config::Section& section) {
  return [settings = FacilitatorSettings::Read(section)](const Backend& backend) {
    return std::make_unique<Facilitator>(settings, backend);
  };
}

}  // namespace tollbox::payment
