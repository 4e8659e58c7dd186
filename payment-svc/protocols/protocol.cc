#include "payment-svc/protocols/protocol.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "operations/mcp_meta.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

std::unexpected<Problem> Malformed(std::string_view field, std::string_view form) {
  return Refuse(ProblemKind::kInvalid, "invalid_payment",
                absl::StrCat("The payment's ", field, " must be ", form, "."));
}

std::optional<evm::Word> DecimalOf(const json::Value& value) {
  return evm::Word::ParseDecimal(value.AsNumber() ? value.AsNumber()->literal : value.Text());
}

}  // namespace

std::string SignedAuthorization::Serialize() const {
  const auto& [from, to, value, valid_after, valid_before, nonce] = authorization;
  return evm::Encode({evm::Word(from), evm::Word(to), value, valid_after, valid_before, nonce}) +
         signature;
}

SignedAuthorization SignedAuthorization::Deserialize(std::string_view bytes) {
  const auto word = [&](size_t index) {
    return evm::Word::FromBytes(bytes.substr(32 * index, 32));
  };
  const auto address = [&](size_t index) {
    return evm::Address::FromBytes(bytes.substr(32 * index + 12, 20));
  };
  return {{address(0), address(1), word(2), word(3), word(4), word(5)},
          std::string(bytes.substr(size_t{32} * 6))};
}

bool SignedAuthorization::IsSignedByKey(const evm::Domain& token) const {
  const std::optional<evm::Signature> parsed = evm::Signature::FromBytes(signature);
  return parsed && evm::RecoverSigner(authorization.Digest(token), *parsed) == authorization.from;
}

std::string SignedAuthorization::KeyCallData() const {
  return authorization.CallData(evm::Signature::FromBytes(signature).value());
}

Answer<> Presented::CheckCaller(const job::v1::Caller& caller) const {
  if (offered_to_key.empty() || offered_to_key == caller.key_id()) return {};
  return Refuse(ProblemKind::kUnauthenticated, "api_key_required",
                "This payment answers a challenge that was issued to an API key. Send that key "
                "with it, as X-API-Key.");
}

Answer<> Presented::CheckOffer(const v1::Purchase& purchase, absl::Time now) const {
  if (now >= offer_expires) return std::unexpected(Decline(reason::kExpired));
  if (offered_for_body.empty() || offered_for_body == ContentDigest(purchase)) return {};
  return std::unexpected(Decline(reason::kChallenge,
                                 "That challenge was for another request's body. Answer one from "
                                 "this reply, and send the very same bytes with it."));
}

std::string HostOf(std::string_view url) {
  if (const size_t scheme = url.find("://"); scheme != url.npos) url.remove_prefix(scheme + 3);
  return std::string(url.substr(0, url.find('/')));
}

std::string Rfc3339(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

std::string ContentDigest(const v1::Purchase& purchase) {
  if (purchase.body_digest().empty()) return "";
  return absl::StrCat("sha-256=:", absl::Base64Escape(purchase.body_digest()), ":");
}

std::string_view FindHeader(const Headers& headers, std::string_view name) {
  const auto header = std::ranges::find(headers, name, &job::v1::Header::name);
  return header == headers.end() ? std::string_view() : header->value();
}

void AddHeader(Headers& headers, std::string_view name, std::string_view value) {
  job::v1::Header& header = *headers.Add();
  header.set_name(name);
  header.set_value(value);
}

json::Value McpMeta(const Headers& headers) {
  const std::string_view text = FindHeader(headers, operations::kMcpMetaHeader);
  return text.empty() ? json::Value() : json::Parse(text).value_or(json::Object());
}

void AddMcpMeta(Headers& headers, const json::Value& meta) {
  AddHeader(headers, operations::kMcpMetaHeader, json::Write(meta));
}

Answer<json::Value> DecodeObject(std::string_view base64, std::string_view what) {
  std::string text;
  if (absl::Base64Unescape(base64, &text) || absl::WebSafeBase64Unescape(base64, &text)) {
    absl::StatusOr<json::Value> value = json::Parse(text);
    if (value.ok() && value->AsObject()) return *std::move(value);
  }
  return Refuse(ProblemKind::kInvalid, "invalid_payment",
                absl::StrCat(what, " must be a JSON object in base64."));
}

Answer<SignedAuthorization> ReadAuthorization(const json::Value& fields,
                                              const json::Value& signature) {
  const auto from = evm::Address::Parse(fields["from"].Text());
  if (!from) return Malformed("authorization.from", "an address");
  const auto to = evm::Address::Parse(fields["to"].Text());
  if (!to) return Malformed("authorization.to", "an address");
  const auto value = DecimalOf(fields["value"]);
  if (!value) return Malformed("authorization.value", "a whole number of atomic units, as text");
  const auto valid_after = DecimalOf(fields["validAfter"]);
  if (!valid_after) return Malformed("authorization.validAfter", "Unix seconds, as text");
  const auto valid_before = DecimalOf(fields["validBefore"]);
  if (!valid_before) return Malformed("authorization.validBefore", "Unix seconds, as text");
  const auto nonce = evm::Word::ParseHex(fields["nonce"].Text());
  if (!nonce) return Malformed("authorization.nonce", "0x and 64 hex digits");
  const auto bytes = crypto::FromHex(signature.Text());
  if (!bytes) return Malformed("signature", "0x and hex digits");
  return SignedAuthorization{{*from, *to, *value, *valid_after, *valid_before, *nonce}, *bytes};
}

}  // namespace tollbox::payment
