#include "payment-svc/protocols/mpp.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "libs/crypto/crypto.h"
#include "libs/crypto/hmac.h"
#include "libs/json/json.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using json::Object;
using json::Value;

constexpr std::pair<std::string_view, std::string Challenge::*> kParameters[] = {
    {"id", &Challenge::id},           {"realm", &Challenge::realm},
    {"method", &Challenge::method},   {"intent", &Challenge::intent},
    {"request", &Challenge::request}, {"expires", &Challenge::expires},
    {"digest", &Challenge::digest},   {"header", &Challenge::header},
    {"opaque", &Challenge::opaque},
};

constexpr std::string_view kIntent = "charge";
constexpr std::string_view kProblemTypes = "https://paymentauth.org/problems/";
constexpr std::string_view kMcpCredential = "org.paymentauth/credential";

std::string_view ProblemTypeOf(std::string_view cause) {
  if (cause.empty()) return "payment-required";
  if (cause == reason::kMalformed) return "malformed-credential";
  if (cause == reason::kChallenge) return "invalid-challenge";
  if (cause == reason::kExpired) return "payment-expired";
  if (cause == reason::kAmount || cause == reason::kFunds) return "payment-insufficient";
  return "verification-failed";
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

// Null unless it is an object in base64.
Value Decoded(std::string_view parameter) { return DecodeObject(parameter, "").value_or(Value()); }

Value CredentialIn(const Headers& headers) {
  const std::optional<std::string_view> header = FindCredential(headers);
  return header ? Decoded(*header) : McpMeta(headers)[kMcpCredential];
}

Value ProblemOf(const Quote& quote) {
  return Object{{"type", absl::StrCat(kProblemTypes, ProblemTypeOf(quote.reason))},
                {"title", "Payment Required"}};
}

}  // namespace

Challenge Challenge::FromJson(const json::Value& echo) {
  Challenge challenge;
  for (const auto& [name, member] : kParameters) {
    // Some clients echo `request` and `opaque` decoded.
    const json::Value& value = echo[name];
    challenge.*member = value.AsObject() ? EncodeForMpp(value) : std::string(value.Text());
  }
  return challenge;
}

std::string Challenge::IdUnder(std::string_view secret) const {
  return absl::WebSafeBase64Escape(crypto::HmacSha256(
      secret, absl::StrJoin({realm, method, intent, request, expires, digest, opaque}, "|")));
}

std::string Challenge::ToHeader() const {
  std::vector<std::string> parameters;
  for (const auto& [name, member] : kParameters) {
    if ((this->*member).empty()) continue;
    const std::string value = absl::StrReplaceAll(this->*member, {{"\\", "\\\\"}, {"\"", "\\\""}});
    parameters.push_back(absl::StrCat(name, "=\"", value, "\""));
  }
  return "Payment " + absl::StrJoin(parameters, ", ");
}

json::Value Challenge::ToJson() const {
  json::Value fields;
  for (const auto& [name, member] : kParameters) {
    if (!(this->*member).empty()) fields.Set(name, this->*member);
  }
  return fields;
}

std::string EncodeForMpp(const json::Value& value) {
  return absl::WebSafeBase64Escape(json::Canonical(value));
}

Value TransferRequest(const evm::Domain& token, const evm::Address& pay_to, int64_t amount,
                      Value details) {
  details.Set("chainId", token.chain_id);
  return Object{{"amount", absl::StrCat(amount)},
                {"currency", token.contract.ToString()},
                {"recipient", pay_to.ToString()},
                {"methodDetails", std::move(details)}};
}

std::unexpected<Problem> WrongAmount(int64_t asked) {
  return std::unexpected(
      Decline(reason::kAmount, absl::StrCat("The payment must be for exactly ", asked, ".")));
}

std::vector<Challenge> Mpp::Challenges(const Quote& quote) const {
  // Without the random part, two equal quotes would share an id, and so a nonce.
  Value opaque = Object{{"n", absl::BytesToHexString(crypto::RandomBytes(16))}};
  const std::string& key_id = quote.purchase.caller().key_id();
  if (!key_id.empty()) opaque.Set("key", key_id);
  Challenge challenge{.realm = HostOf(quote.purchase.resource_url()),
                      .intent = std::string(kIntent),
                      .expires = Rfc3339(clock_() + quote.validity),
                      .digest = ContentDigest(quote.purchase),
                      .opaque = EncodeForMpp(opaque),
                      // The key may be in Authorization, where the client would overwrite it.
                      .header = key_id.empty() || quote.by_mcp ? "" : "Payment-Authorization"};
  std::vector<Challenge> challenges;
  for (const Charge& charge : charges_) {
    const Value request = charge.request(quote.amount);
    if (request.IsNull()) continue;
    challenge.method = charge.name;
    challenge.request = EncodeForMpp(request);
    challenge.id = challenge.IdUnder(secret_);
    challenges.push_back(challenge);
  }
  return challenges;
}

void Mpp::Offer(const Quote& quote, Value& body, Headers& headers) const {
  const Value problem = ProblemOf(quote);
  for (const auto& [name, value] : *problem.AsObject()) body.Set(name, value);
  for (const Challenge& challenge : Challenges(quote)) {
    AddHeader(headers, "WWW-Authenticate", challenge.ToHeader());
  }
}

void Mpp::OfferByMcp(const Quote& quote, Value& /*content*/, Value& meta) const {
  json::Array challenges;
  for (const Challenge& challenge : Challenges(quote)) {
    Value fields = challenge.ToJson();
    fields.Set("request", Decoded(challenge.request));
    challenges.push_back(std::move(fields));
  }
  Value problem = ProblemOf(quote);
  problem.Set("status", 402);
  meta.Set("org.paymentauth/payment-required", Object{{"httpStatus", 402},
                                                      {"challenges", std::move(challenges)},
                                                      {"problem", std::move(problem)}});
}

bool Mpp::IsIn(const Headers& headers) const {
  return FindCredential(headers) || !McpMeta(headers)[kMcpCredential].IsNull();
}

Answer<Presented> Mpp::Read(const Headers& headers) const {
  const Value message = CredentialIn(headers);
  if (!message["challenge"].AsObject() || !message["payload"].AsObject()) {
    return std::unexpected(
        Decline(reason::kMalformed, absl::StrCat("The Payment credential must be a JSON object",
                                                 FindCredential(headers) ? " in base64url" : "",
                                                 ", with challenge and payload.")));
  }
  const Challenge challenge = Challenge::FromJson(message["challenge"]);
  const auto charge = std::ranges::find(charges_, challenge.method, &Charge::name);
  if (charge == charges_.end() || challenge.intent != kIntent) {
    return std::unexpected(Unsupported());
  }
  // A challenge is an idempotency key: it buys a payer one job, and it is not public on any chain.
  Presented presented{.identifier = "mpp:" + challenge.id, .offer_secret = challenge.id};
  if (!crypto::SecretsEqual(challenge.id, challenge.IdUnder(secret_)) ||
      !absl::ParseTime(absl::RFC3339_full, challenge.expires, &presented.offer_expires, nullptr)) {
    return std::unexpected(
        Decline(reason::kChallenge,
                "This server did not issue that challenge. Echo one from this reply, unchanged."));
  }
  const int64_t asked = evm::Word::ParseDecimal(Decoded(challenge.request)["amount"].Text())
                            .value_or(evm::Word())
                            .Saturated();
  Answer<std::string> credential = charge->read(challenge, asked, message["payload"]);
  if (!credential) return std::unexpected(credential.error());
  presented.method = charge->method;
  presented.credential = *std::move(credential);
  presented.offered_to_key = Decoded(challenge.opaque)["key"].Text();
  presented.offered_for_body = challenge.digest;
  return presented;
}

Problem Mpp::Unsupported() const {
  std::string names;
  for (const Charge& charge : charges_)
    absl::StrAppend(&names, names.empty() ? "" : ", ", charge.name);
  Problem problem = MakeProblem(
      ProblemKind::kInvalid, "invalid_payment",
      absl::StrCat("The challenge's intent must be charge, and its method one of: ", names, "."));
  problem.set_fields_json(
      json::Write(Object{{"type", absl::StrCat(kProblemTypes, "method-unsupported")}}));
  return problem;
}

Value Mpp::ReceiptOf(const Payment& paid, const Value& credential) const {
  Value receipt = Object{{"status", "success"},
                         {"method", paid.claim.method},
                         {"timestamp", Rfc3339(paid.captured_at)},
                         {"reference", paid.reference},
                         {"challengeId", credential["challenge"]["id"].Text()}};
  const auto charge = std::ranges::find(charges_, paid.claim.method, &Charge::method);
  if (charge == charges_.end()) return receipt;
  receipt.Set("method", charge->name);
  const Value chain_id = charge->request(paid.claim.terms.amount())["methodDetails"]["chainId"];
  if (!chain_id.IsNull()) receipt.Set("chainId", chain_id);
  return receipt;
}

void Mpp::Acknowledge(const Payment& paid, const Headers& request, Headers& headers) const {
  AddHeader(headers, "Payment-Receipt", EncodeForMpp(ReceiptOf(paid, CredentialIn(request))));
  // MPP asks for the first, and a reply may hold a key.
  AddHeader(headers, "Cache-Control", "private, no-store");
}

Object Mpp::AcknowledgeByMcp(const Payment& paid, const Value& request_meta) const {
  return {{"org.paymentauth/receipt", ReceiptOf(paid, request_meta[kMcpCredential])}};
}

}  // namespace tollbox::payment
