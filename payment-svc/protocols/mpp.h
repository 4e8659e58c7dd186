#pragma once

#include <string>
#include <vector>

#include "payment-svc/protocols/mpp_charges.h"
#include "payment-svc/protocols/protocol.h"
#include "payment-svc/records/clock.h"

namespace tollbox::payment {

// The Machine Payments Protocol: HTTP's `Payment` authentication scheme, with the intent `charge`.
class Mpp final : public Protocol {
 public:
  Mpp(std::string secret, std::vector<Charge> charges, Clock clock)
      : secret_(std::move(secret)), charges_(std::move(charges)), clock_(std::move(clock)) {}

  std::string_view name() const override { return "mpp"; }
  void Offer(const Quote& quote, json::Value& body, Headers& headers) const override;
  bool IsIn(const Headers& headers) const override;
  Answer<Presented> Read(const Headers& headers) const override;
  void Acknowledge(const Payment& paid, Headers& headers) const override;
  void OfferByMcp(const Quote& quote, json::Value& content, json::Value& meta) const override;
  json::Object AcknowledgeByMcp(const Payment& paid,
                                const json::Value& request_meta) const override;

 private:
  std::vector<Challenge> Challenges(const Quote& quote) const;
  Problem Unsupported() const;

  const std::string secret_;
  const std::vector<Charge> charges_;
  const Clock clock_;
};

}  // namespace tollbox::payment
