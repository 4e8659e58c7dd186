#include "payment-svc/protocols/mpp.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "libs/crypto/crypto.h"
#include "libs/crypto/hmac.h"
#include "libs/json/json.h"
#include "payment-svc/holds/reasons.h"

namespace tollbox::payment {
namespace {

using json::Object;
using json::Value;

constexpr std::string_view kIntent = "charge";
constexpr std::string_view kProblemTypes = "https://paymentauth.org/problems/";

std::string_view ProblemTypeOf(std::string_view cause) {
  if (cause.empty()) return "payment-required";
  if (cause == reason::kMalformed) return "malformed-credential";
  if (cause == reason::kChallenge) return "invalid-challenge";
  if (cause == reason::kExpired) return "payment-expired";
  if (cause == reason::kAmount || cause == reason::kFunds) return "payment-insufficient";
  return "verification-failed";
}

std::string Rfc3339(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

std::string HostOf(std::string_view url) {
  if (const size_t scheme = url.find("://"); scheme != url.npos) url.remove_prefix(scheme + 3);
  return std::string(url.substr(0, url.find('/')));
}

std::optional<std::string_view> FindCredential(const Headers& headers) {
  constexpr std::string_view kScheme = "payment ";
  for (const job::v1::Header& header : headers) {
    if (header.name() != "authorization" && header.name() != "payment-authorization") continue;
    // A client that sets a header twice sends both values, with a comma between.
    for (std::string_view value : absl::StrSplit(header.value(), ',')) {
      value = absl::StripAsciiWhitespace(value);
      if (absl::StartsWithIgnoreCase(value, kScheme)) return value.substr(kScheme.size());
    }
  }
  return std::nullopt;
}

// A parameter of a challenge that is known to be ours.
Value Decoded(std::string_view parameter) { return DecodeObject(parameter, "").value_or(Value()); }

}  // namespace

void Mpp::Offer(const Quote& quote, Value& body, Headers& headers) const {
  body.Set("type", absl::StrCat(kProblemTypes, ProblemTypeOf(quote.reason)));
  body.Set("title", "Payment Required");

  // Without the random part, two equal quotes would share an id, and so a nonce.
  Value opaque = Object{{"n", absl::BytesToHexString(crypto::RandomBytes(16))}};
  const std::string& key_id = quote.purchase.caller().key_id();
  if (!key_id.empty()) opaque.Set("key", key_id);
  Challenge challenge{.realm = HostOf(quote.purchase.resource_url()),
                      .intent = std::string(kIntent),
                      .expires = Rfc3339(clock_() + quote.validity),
                      .opaque = EncodeForMpp(opaque),
                      // The key may be in Authorization, where the client would overwrite it.
                      .header = key_id.empty() ? "" : "Payment-Authorization"};
  for (const Charge& charge : charges_) {
    const Value request = charge.request(quote.amount);
    if (request.IsNull()) continue;
    challenge.method = charge.name;
    challenge.request = EncodeForMpp(request);
    challenge.id = challenge.IdUnder(secret_);
    AddHeader(headers, "WWW-Authenticate", challenge.ToHeader());
  }
}

bool Mpp::IsIn(const Headers& headers) const { return FindCredential(headers).has_value(); }

Answer<Presented> Mpp::Read(const Headers& headers) const {
  const Value message = DecodeObject(FindCredential(headers).value_or(""), "").value_or(Value());
  if (!message["challenge"].AsObject() || !message["payload"].AsObject()) {
    return std::unexpected(Decline(
        reason::kMalformed,
        "The Payment credential must be a JSON object in base64url, with challenge and payload."));
  }
  const Challenge challenge = Challenge::FromJson(message["challenge"]);
  const auto charge = std::ranges::find(charges_, challenge.method, &Charge::name);
  if (charge == charges_.end() || challenge.intent != kIntent) {
    return std::unexpected(Unsupported());
  }
  // A challenge is an idempotency key: it buys a payer one job, and it is not public on any chain.
  Presented presented{.identifier = "mpp:" + challenge.id};
  if (!crypto::SecretsEqual(challenge.id, challenge.IdUnder(secret_)) ||
      !absl::ParseTime(absl::RFC3339_full, challenge.expires, &presented.offer_expires, nullptr)) {
    return std::unexpected(
        Decline(reason::kChallenge,
                "This server did not issue that challenge. Echo one from this reply, unchanged."));
  }
  const int64_t asked = evm::Word::ParseDecimal(Decoded(challenge.request)["amount"].Text())
                            .value_or(evm::Word())
                            .Saturated();
  Answer<Credential> credential = charge->read(challenge, asked, message["payload"]);
  if (!credential) return std::unexpected(credential.error());
  presented.credential = *std::move(credential);
  presented.offered_to_key = Decoded(challenge.opaque)["key"].Text();
  return presented;
}

Problem Mpp::Unsupported() const {
  std::string names;
  for (const Charge& charge : charges_)
    absl::StrAppend(&names, names.empty() ? "" : ", ", charge.name);
  Problem problem = MakeProblem(
      400, "invalid_payment",
      absl::StrCat("The challenge's intent must be charge, and its method one of: ", names, "."));
  problem.set_fields_json(
      json::Write(Object{{"type", absl::StrCat(kProblemTypes, "method-unsupported")}}));
  return problem;
}

void Mpp::Acknowledge(const Payment& paid, Headers& headers) const {
  const std::string& method = paid.claim.method;
  AddHeader(headers, "Payment-Receipt",
            EncodeForMpp(Object{{"status", "success"},
                                {"method", method == kEip3009Method ? "evm" : method},
                                {"timestamp", Rfc3339(paid.captured_at)},
                                {"reference", paid.reference}}));
}

}  // namespace tollbox::payment
