#pragma once

#include "payment-svc/rails/core/rail.h"

namespace tollbox::payment {

// A card, through one of Stripe's shared payment tokens. Only charging a token shows whether it is
// good, so it is captured before its job runs.
void ConfigureStripe(const config::Section& payment, RailsConfig& config);

}  // namespace tollbox::payment
