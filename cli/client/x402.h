#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>
#include <string_view>

#include "libs/evm/signature.h"

// The buyer's side of x402 v2, scheme `exact`.
namespace tollbox::cli {

struct Payment {
  // The value of PAYMENT-SIGNATURE. Whoever holds it can move the money.
  std::string header;
  // In millionths of a dollar.
  int64_t amount = 0;
  std::string network;
};

// Signs the first offer in a PAYMENT-REQUIRED header that is for USDC on a known network and costs
// at most `cap`. FailedPrecondition: there is none.
absl::StatusOr<Payment> SignPayment(std::string_view offers_header, const evm::PrivateKey& wallet,
                                    int64_t cap, absl::Time now);

}  // namespace tollbox::cli
