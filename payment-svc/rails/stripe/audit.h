#pragma once

#include "payment-svc/rails/core/rail.h"
#include "payment-svc/rails/stripe/api.h"

namespace tollbox::payment {

// Stripe forgets an idempotency key after a day, and would then call a paid token spent.
inline constexpr absl::Duration kStripeKeyLifetime = absl::Hours(23);

// The audit's pass over Stripe's own records: each MPP charge in the account, and each refund of
// one, is in the books.
absl::Status CheckIntents(const StripeApi& api, const Backend& backend, audit::Page& page);

}  // namespace tollbox::payment
