#pragma once

#include <absl/time/time.h>

#include <string>
#include <string_view>

#include "libs/evm/types.h"
#include "operations/problem.h"

namespace tollbox::payment::erc7710 {

// The contracts that we trust. Any other could report success and pay nothing.
struct Contracts {
  evm::Address manager;
  // Enforcers.
  evm::Address period_transfer;
  evm::Address value_lte;
  evm::Address timestamp;
  evm::Address nonce;
  evm::Address redeemer;
  evm::Address allowed_calldata;
};

// What a delegation must allow.
struct Terms {
  Contracts contracts;
  evm::Address delegate;
  evm::Address token;
  evm::Address payee;
};

// A delegation with a daily limit, all of whose caveats we can honour.
struct Grant {
  // Refuses any other with a 400. Only the chain can say whether it is signed and still stands.
  static Answer<Grant> Read(std::string_view context, const Terms& terms);

  std::string context;
  evm::Word hash;
  evm::Address wallet;
  // The terms of the caveat that sets the limit.
  std::string period_terms;
  int64_t daily_limit = 0;
  absl::Time starts;
  absl::Time expires = absl::InfiniteFuture();
};

}  // namespace tollbox::payment::erc7710
