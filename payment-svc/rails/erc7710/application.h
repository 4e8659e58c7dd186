#pragma once

#include <string>
#include <string_view>

#include "libs/json/value.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/rails/erc7710/grant.h"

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

// Stores a grant that the chain has vouched for, and gives its account's id, which is the same for
// the same delegation. It refuses a wallet that has opened too many of late.
Answer<std::string> OpenAllowance(postgres::Transaction& sql, const AllowanceRules& rules,
                                  const erc7710::Grant& grant, const Observation& seen,
                                  absl::Time now);

}  // namespace tollbox::payment
