#pragma once

#include "libs/evm/usdc.h"
#include "payment-svc/protocols/protocol.h"

namespace tollbox::payment {

// One version of x402, with the `exact` scheme. Version 1 offers in the body, and 2 in a header.
class X402 final : public Protocol {
 public:
  X402(int version, evm::Network network, const evm::Address& pay_to)
      : version_(version), network_(std::move(network)), pay_to_(pay_to) {}

  std::string_view name() const override { return "x402"; }
  void Offer(const Quote& quote, json::Value& body, Headers& headers) const override;
  bool IsIn(const Headers& headers) const override;
  Answer<Presented> Read(const Headers& headers) const override;
  void Acknowledge(const Payment& paid, const Headers& request, Headers& headers) const override;
  void OfferByMcp(const Quote& quote, json::Value& content, json::Value& meta) const override;
  json::Object AcknowledgeByMcp(const Payment& paid,
                                const json::Value& request_meta) const override;

 private:
  Answer<json::Value> Unwrap(const Headers& headers) const;
  json::Value Settlement(const Payment& paid) const;
  std::string_view PaymentHeader() const;
  std::string NetworkName() const;
  json::Value Requirements(const Quote& quote) const;
  json::Value OfferV2(const Quote& quote, std::string_view resource) const;

  const int version_;
  const evm::Network network_;
  const evm::Address pay_to_;
};

// The members `resource` and `extensions` of a payment for this purchase, as a JSON object, from
// which a facilitator's directory lists it. Empty if the purchase has no route that can be listed.
std::string DirectoryListing(const v1::Purchase& purchase);

}  // namespace tollbox::payment
