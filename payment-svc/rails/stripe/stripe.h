#pragma once

#include "common/http_client/http_client.h"
#include "payment-svc/rails/core/rail.h"
#include "payment-svc/rails/stripe/charge.h"

namespace tollbox::payment {

struct StripeSettings {
  std::string url;
  std::string secret_key;
  std::string network_id;
};

// A card, through one of Stripe's shared payment tokens. Only charging a token shows whether it is
// good, so it is captured before its job runs.
void ConfigureStripe(const config::Section& payment, RailsConfig& config);

// The request that charges the card. Stripe answers a repeat of it as it did the first.
http_client::Request StripeChargeRequest(const StripeSettings& settings, const CardToken& card);

}  // namespace tollbox::payment
