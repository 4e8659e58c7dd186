#include "payment-svc/protocols/x402.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "libs/json/value.h"
#include "libs/text/text.h"
#include "operations/catalog/usage.h"
#include "payment-svc/records/reasons.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::payment {
namespace {

using json::Array;
using json::Object;
using json::Value;

// The listing travels in a header, and proxies commonly allow 4 KiB for all of a reply's headers.
// So a body's schema keeps only its members' names and types. /openapi.json has the rest.
Value Outline(const Value& schema) {
  Object members;
  for (const auto& [name, member] : *schema["properties"].AsObject()) {
    members.emplace_back(name,
                         member["type"].IsNull() ? Object() : Object{{"type", member["type"]}});
  }
  Value outline = Object{{"properties", std::move(members)}};
  if (!schema["required"].IsNull()) outline.Set("required", schema["required"]);
  return outline;
}

Value Listing(const operations::Usage& usage) {
  const Object input = {
      {"type", "http"}, {"method", "POST"}, {"bodyType", "json"}, {"body", usage.example}};
  Value info = Object{{"input", input}};
  if (!usage.excerpt.IsNull()) {
    info.Set("output", Object{{"type", "json"}, {"example", usage.excerpt}});
  }
  const Object input_schema = {{"properties", Object{{"type", Object{{"const", "http"}}},
                                                     {"method", Object{{"enum", Array{"POST"}}}},
                                                     {"bodyType", Object{{"enum", Array{"json"}}}},
                                                     {"body", Outline(usage.schema)}}},
                               {"required", Array{"type", "method", "bodyType", "body"}}};
  return Object{{"info", std::move(info)},
                {"schema", Object{{"$schema", "https://json-schema.org/draft/2020-12/schema"},
                                  {"type", "object"},
                                  {"properties", Object{{"input", input_schema}}},
                                  {"required", Array{"input"}}}}};
}

// x402's `bazaar` extension, which tells a directory how to call what is offered. Null if the
// purchase was not made at its operation's REST route.
Value BazaarListing(const v1::Purchase& purchase) {
  for (const operations::Usage& usage : operations::Usages()) {
    if (usage.operation->name != purchase.operation()) continue;
    if (purchase.resource_url().ends_with(usage.route)) return Listing(usage);
  }
  return nullptr;
}

constexpr std::string_view kIdentifierExtension = "payment-identifier";
constexpr std::string_view kMcpPayment = "x402/payment";
// A member of the offer's `extra`, which version 2 clients send back in `accepted`.
constexpr std::string_view kReplaySecret = "replaySecret";
constexpr size_t kReplaySecretBytes = 16;

std::string ErrorOf(const Quote& quote) {
  return quote.reason.empty() ? "Payment required" : quote.reason;
}

Value IdentifierOffer() {
  const Object id = {{"type", "string"}, {"minLength", 16}, {"maxLength", 128}};
  return Object{
      {"info", Object{{"required", false}}},
      {"schema",
       Object{{"type", "object"},
              {"properties", Object{{"required", Object{{"type", "boolean"}}}, {"id", id}}},
              {"required", Array{"required"}}}},
  };
}

Answer<std::string> ReadIdentifier(const Value& payment) {
  const Value& id = payment["extensions"][kIdentifierExtension]["info"]["id"];
  const std::string_view text = id.Text();
  const bool valid =
      text.size() >= 16 && text.size() <= 128 && std::ranges::all_of(text, [](char c) {
        return absl::ascii_isalnum(c) || c == '_' || c == '-';
      });
  if (valid || id.IsNull()) return std::string(text);
  return Refuse(ProblemKind::kInvalid, "invalid_payment",
                "The payment identifier must be 16 to 128 letters, digits, '_' or '-'.");
}

}  // namespace

std::string DirectoryListing(const v1::Purchase& purchase) {
  // A facilitator may refuse the whole payment for a longer one.
  constexpr size_t kMostDescriptionBytes = 500;
  Value listing = BazaarListing(purchase);
  if (listing.IsNull()) return "";
  const std::string_view description = text::DropCutCharacter(
      std::string_view(purchase.description()).substr(0, kMostDescriptionBytes));
  return json::Write(Object{{"resource", Object{{"url", purchase.resource_url()},
                                                {"description", description},
                                                {"mimeType", "application/json"}}},
                            {"extensions", Object{{"bazaar", std::move(listing)}}}});
}

std::string_view X402::PaymentHeader() const {
  return version_ == 1 ? "x-payment" : "payment-signature";
}

std::string X402::NetworkName() const { return version_ == 1 ? network_.name : network_.Caip2(); }

Value X402::Requirements(const Quote& quote) const {
  Value extra = Object{{"name", network_.usdc.name}, {"version", network_.usdc.version}};
  if (version_ == 2) {
    extra.Set(kReplaySecret, absl::BytesToHexString(crypto::RandomBytes(kReplaySecretBytes)));
  }
  return Object{
      {"scheme", "exact"},
      {"network", NetworkName()},
      {version_ == 1 ? "maxAmountRequired" : "amount", absl::StrCat(quote.amount)},
      {"asset", network_.usdc.contract.ToString()},
      {"payTo", pay_to_.ToString()},
      {"maxTimeoutSeconds", absl::ToInt64Seconds(quote.validity)},
      {"extra", std::move(extra)},
  };
}

Value X402::OfferV2(const Quote& quote, std::string_view resource) const {
  Value extensions = Object{{std::string(kIdentifierExtension), IdentifierOffer()}};
  // A listing describes an HTTP route.
  if (Value listing = BazaarListing(quote.purchase); !listing.IsNull() && !quote.by_mcp) {
    extensions.Set("bazaar", std::move(listing));
  }
  return Object{
      {"x402Version", 2},
      {"error", ErrorOf(quote)},
      {"resource", Object{{"url", resource},
                          {"description", quote.purchase.description()},
                          {"mimeType", "application/json"}}},
      {"accepts", Array{Requirements(quote)}},
      {"extensions", std::move(extensions)},
  };
}

void X402::Offer(const Quote& quote, Value& body, Headers& headers) const {
  if (version_ == 1) {
    if (quote.purchase.newest_offer_only()) return;
    Value accepted = Requirements(quote);
    accepted.Set("resource", quote.purchase.resource_url());
    accepted.Set("description", quote.purchase.description());
    accepted.Set("mimeType", "application/json");
    body.Set("x402Version", 1);
    body.Set("error", ErrorOf(quote));
    body.Set("accepts", Array{std::move(accepted)});
    return;
  }
  const Value offer = OfferV2(quote, quote.purchase.resource_url());
  AddHeader(headers, "PAYMENT-REQUIRED", absl::Base64Escape(json::Write(offer)));
  if (!quote.purchase.newest_offer_only()) return;
  for (const auto& [name, value] : *offer.AsObject()) body.Set(name, value);
}

// A result has room for one offer, so it is the newer version's.
void X402::OfferByMcp(const Quote& quote, Value& content, Value& /*meta*/) const {
  if (version_ == 1) return;
  const std::string tool = absl::StrReplaceAll(quote.purchase.operation(), {{".", "_"}});
  const Value offer = OfferV2(quote, "mcp://tool/" + tool);
  for (const auto& [name, value] : *offer.AsObject()) content.Set(name, value);
}

bool X402::IsIn(const Headers& headers) const {
  if (!FindHeader(headers, PaymentHeader()).empty()) return true;
  const Value payment = McpMeta(headers)[kMcpPayment];
  return !payment.IsNull() && (payment["x402Version"].AsInteger() == 1) == (version_ == 1);
}

Answer<Value> X402::Unwrap(const Headers& headers) const {
  if (const std::string_view header = FindHeader(headers, PaymentHeader()); !header.empty()) {
    return DecodeObject(header, absl::AsciiStrToUpper(PaymentHeader()));
  }
  Value payment = McpMeta(headers)[kMcpPayment];
  if (payment.AsObject()) return payment;
  // Early clients put the header's value there.
  return DecodeObject(payment.Text(), "The text in x402/payment");
}

Answer<Presented> X402::Read(const Headers& headers) const {
  const Answer<Value> payment = Unwrap(headers);
  if (!payment) return std::unexpected(payment.error());
  const int64_t version = (*payment)["x402Version"].AsInteger().value_or(0);
  if (version != 1 && version != 2) {
    return Refuse(ProblemKind::kInvalid, "invalid_payment",
                  "The payment's x402Version must be 1 or 2.");
  }

  // These are not signed, so they serve only to explain a mistake. The signature decides.
  const Value& chosen = version == 1 ? *payment : (*payment)["accepted"];
  if (chosen["scheme"].Text() != "exact") {
    return std::unexpected(Decline(reason::kScheme, "The payment's scheme must be exact."));
  }
  if (const std::string_view network = chosen["network"].Text();
      network != network_.name && network != network_.Caip2()) {
    return std::unexpected(Decline(
        reason::kNetwork, absl::StrCat("The payment's network must be ", NetworkName(), ".")));
  }

  const Value& payload = (*payment)["payload"];
  Answer<SignedAuthorization> credential =
      ReadAuthorization(payload["authorization"], payload["signature"]);
  if (!credential) return std::unexpected(credential.error());
  const std::string_view secret = chosen["extra"][kReplaySecret].Text();
  return ReadIdentifier(*payment).transform([&](std::string id) {
    return Presented{
        .method = std::string(kEip3009Method),
        .credential = credential->Serialize(),
        .identifier = std::move(id),
        .offer_secret = std::string(secret.size() < 2 * kReplaySecretBytes ? "" : secret)};
  });
}

Value X402::Settlement(const Payment& paid) const {
  return Object{{"success", true},
                {"transaction", paid.reference},
                {"network", NetworkName()},
                {"payer", paid.claim.payer}};
}

void X402::Acknowledge(const Payment& paid, const Headers& /*request*/, Headers& headers) const {
  AddHeader(headers, version_ == 1 ? "X-PAYMENT-RESPONSE" : "PAYMENT-RESPONSE",
            absl::Base64Escape(json::Write(Settlement(paid))));
}

Object X402::AcknowledgeByMcp(const Payment& paid, const Value& /*request_meta*/) const {
  return {{"x402/payment-response", Settlement(paid)}};
}

}  // namespace tollbox::payment
