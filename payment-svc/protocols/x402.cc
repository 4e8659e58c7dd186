#include "payment-svc/protocols/x402.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "libs/json/json.h"
#include "payment-svc/holds/reasons.h"

namespace tollbox::payment {
namespace {

using json::Array;
using json::Object;
using json::Value;

constexpr std::string_view kIdentifierExtension = "payment-identifier";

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
  return Refuse(400, "invalid_payment",
                "The payment identifier must be 16 to 128 letters, digits, '_' or '-'.");
}

}  // namespace

std::string_view X402::PaymentHeader() const {
  return version_ == 1 ? "x-payment" : "payment-signature";
}

std::string X402::NetworkName() const { return version_ == 1 ? network_.name : network_.Caip2(); }

Value X402::Requirements(const Quote& quote) const {
  return Object{
      {"scheme", "exact"},
      {"network", NetworkName()},
      {version_ == 1 ? "maxAmountRequired" : "amount", absl::StrCat(quote.amount)},
      {"asset", network_.usdc.contract.ToString()},
      {"payTo", pay_to_.ToString()},
      {"maxTimeoutSeconds", absl::ToInt64Seconds(quote.validity)},
      {"extra", Object{{"name", network_.usdc.name}, {"version", network_.usdc.version}}},
  };
}

void X402::Offer(const Quote& quote, Value& body, Headers& headers) const {
  const std::string error = quote.reason.empty() ? "Payment required" : quote.reason;
  Value accepted = Requirements(quote);
  if (version_ == 1) {
    if (quote.purchase.newest_offer_only()) return;
    accepted.Set("resource", quote.purchase.resource_url());
    accepted.Set("description", quote.purchase.description());
    accepted.Set("mimeType", "application/json");
    body.Set("x402Version", 1);
    body.Set("error", error);
    body.Set("accepts", Array{std::move(accepted)});
    return;
  }
  const Value offer = Object{
      {"x402Version", 2},
      {"error", error},
      {"resource", Object{{"url", quote.purchase.resource_url()},
                          {"description", quote.purchase.description()},
                          {"mimeType", "application/json"}}},
      {"accepts", Array{std::move(accepted)}},
      {"extensions", Object{{std::string(kIdentifierExtension), IdentifierOffer()}}},
  };
  AddHeader(headers, "PAYMENT-REQUIRED", absl::Base64Escape(json::Write(offer)));
  if (!quote.purchase.newest_offer_only()) return;
  for (const auto& [name, value] : *offer.AsObject()) body.Set(name, value);
}

bool X402::IsIn(const Headers& headers) const {
  return !FindHeader(headers, PaymentHeader()).empty();
}

Answer<Presented> X402::Read(const Headers& headers) const {
  const Answer<Value> payment =
      DecodeObject(FindHeader(headers, PaymentHeader()), absl::AsciiStrToUpper(PaymentHeader()));
  if (!payment) return std::unexpected(payment.error());
  const int64_t version = (*payment)["x402Version"].AsInteger().value_or(0);
  if (version != 1 && version != 2) {
    return Refuse(400, "invalid_payment", "The payment's x402Version must be 1 or 2.");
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
  return ReadIdentifier(*payment).transform([&](std::string id) {
    return Presented{.credential = *std::move(credential), .identifier = std::move(id)};
  });
}

void X402::Acknowledge(const Payment& paid, Headers& headers) const {
  const Value result = Object{{"success", true},
                              {"transaction", paid.reference},
                              {"network", NetworkName()},
                              {"payer", paid.claim.payer}};
  AddHeader(headers, version_ == 1 ? "X-PAYMENT-RESPONSE" : "PAYMENT-RESPONSE",
            absl::Base64Escape(json::Write(result)));
}

}  // namespace tollbox::payment
