#pragma once

#include <string>
#include <string_view>

#include "libs/json/value.h"
#include "payment-svc/methods/erc7710_grant.h"

namespace tollbox::payment {

// The body of POST /allowances. A delegation is public once redeemed, so it comes with a proof: the
// wallet's signature on a short-lived message that names this server.
struct Application {
  // Checks all that needs no chain, and refuses with a 400.
  static Answer<Application> Read(const json::Value& body, const erc7710::Terms& terms,
                                  int64_t chain_id, std::string_view url, absl::Time now);

  erc7710::Grant grant;
  // What the wallet must have signed.
  evm::Word proof_digest;
  std::string proof_signature;
};

// The EIP-712 domain and types of that message, and the URL that it must name.
json::Value DescribeProof(int64_t chain_id, const evm::Address& manager, std::string_view url);

}  // namespace tollbox::payment
