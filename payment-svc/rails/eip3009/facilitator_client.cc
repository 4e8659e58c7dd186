#include "payment-svc/rails/eip3009/facilitator_client.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "common/http_client/http_client.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "libs/text/text.h"
#include "payment-svc/chain/settings.h"

namespace tollbox::payment {
namespace {

using json::Object;
using json::Value;

constexpr absl::Duration kAskTimeout = absl::Seconds(10);
// A facilitator answers /settle once the transaction is mined.
constexpr absl::Duration kSettleTimeout = absl::Seconds(25);
constexpr int64_t kTokenSeconds = 120;

absl::Status Unanswered(std::string_view path, std::string_view why) {
  return absl::UnavailableError(absl::StrCat("the facilitator's ", path, ": ", why));
}

}  // namespace

FacilitatorSettings FacilitatorSettings::Read(const config::Section& section) {
  FacilitatorSettings facilitator{.url = ReadBaseUrl(section, ""),
                                  .token = section.Secret("token").value_or(""),
                                  .key_id = section.Text("key_id", "")};
  const std::optional<std::string> secret = section.Secret("key_secret");
  if (!secret && facilitator.key_id.empty()) return facilitator;
  facilitator.key = crypto::JwtKey::Parse(secret.value_or(""));
  if (!facilitator.key) {
    section.Reject("key_secret_file", "must hold an Ed25519 key in base64, or a P-256 key in PEM");
  }
  if (facilitator.key_id.empty()) section.Reject("key_id", "is required with a key's secret");
  if (!facilitator.token.empty()) section.Reject("key_id", "is set, and so is a token; keep one");
  return facilitator;
}

absl::Status FacilitatorClient::CheckSupport() const {
  ABSL_ASSIGN_OR_RETURN(const Value reply, Call("/supported", nullptr, kAskTimeout));
  const auto fits = [&](const Value& kind) {
    return kind["x402Version"].AsInteger() == 2 && kind["scheme"].Text() == "exact" &&
           kind["network"].Text() == network_.Caip2();
  };
  const json::Array* kinds = reply["kinds"].AsArray();
  if (kinds != nullptr && std::ranges::any_of(*kinds, fits)) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "payment.facilitator.url does not list x402 version 2, scheme exact, on ", network_.Caip2(),
      " at /supported. Check the URL, or choose another facilitator."));
}

absl::StatusOr<std::optional<std::string>> FacilitatorClient::Verify(
    const SignedAuthorization& payment) const {
  ABSL_ASSIGN_OR_RETURN(const Value reply, Call("/verify", Describe(payment), kAskTimeout));
  if (reply["isValid"].AsBool() == true) return std::nullopt;
  const std::string_view why = reply["invalidReason"].Text();
  if (why.empty() || why.starts_with("unexpected_")) return Unanswered("/verify", "no verdict");
  return std::string(why);
}

absl::Status FacilitatorClient::Settle(const SignedAuthorization& payment) const {
  ABSL_ASSIGN_OR_RETURN(const Value reply, Call("/settle", Describe(payment), kSettleTimeout));
  if (reply["success"].AsBool() == true) return absl::OkStatus();
  return Unanswered("/settle", text::Quote(reply["errorReason"].Text()));
}

Value FacilitatorClient::Describe(const SignedAuthorization& payment) const {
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
  return Object{{"x402Version", 2},
                {"paymentPayload",
                 Object{{"x402Version", 2}, {"accepted", requirements}, {"payload", payload}}},
                {"paymentRequirements", requirements}};
}

absl::StatusOr<Value> FacilitatorClient::Call(std::string_view path, const Value& body,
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
  if (response->status == 401) {
    return absl::FailedPreconditionError(
        "The facilitator answers 401. Check payment.facilitator.token_file, or key_id and "
        "key_secret_file.");
  }
  // Some give their verdict with a 400 or a 403.
  if (response->status == 429 || response->status >= 500) {
    return Unanswered(path, absl::StrCat("HTTP ", response->status));
  }
  return json::Parse(response->body).value_or(Value());
}

// With a key, it is the Coinbase Developer Platform's token, which is good for one method and URL.
std::string FacilitatorClient::BearerToken(std::string_view method, std::string_view url) const {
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

}  // namespace tollbox::payment
