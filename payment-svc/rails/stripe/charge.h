#pragma once

#include "payment-svc/protocols/mpp.h"

namespace tollbox::payment {

// The name of its method, and of its rail.
inline constexpr std::string_view kStripeRail = "stripe";
inline constexpr int64_t kUnitsPerCent = 10'000;

// A Stripe shared payment token, and the challenge that it answers.
struct CardToken {
  std::string Serialize() const;
  static CardToken Deserialize(std::string_view bytes);

  std::string token;
  std::string challenge_id;
  int64_t cents = 0;
};

// MPP's method `stripe`. Its credential is a CardToken.
Charge StripeCharge(const std::string& network_id);

}  // namespace tollbox::payment
