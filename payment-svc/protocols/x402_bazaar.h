#pragma once

#include "libs/json/value.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::payment {

// x402's `bazaar` extension, which tells a directory how to call what is offered. Null if the
// purchase was not made at its operation's REST route.
json::Value BazaarListing(const v1::Purchase& purchase);

}  // namespace tollbox::payment
