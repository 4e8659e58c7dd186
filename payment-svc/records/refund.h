#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>

#include "common/postgres/transaction.h"

namespace tollbox::payment {

// A row of `refunds`, with two facts about its payment.
struct Refund {
  // REQUIRES: the row also has the payment's `price` and `paid_in`.
  static Refund FromRow(const postgres::Row& row);
  static std::optional<Refund> Find(postgres::Transaction& sql, const std::string& job_id);

  // It went back on a balance of credit, or off an allowance's debt, so no rail carries it.
  bool IsToAccount() const { return recipient.starts_with("account:"); }

  std::string job_id;
  std::string payment_id;
  int64_t amount = 0;
  std::string recipient;
  std::string rail;
  // The operator asked for it.
  bool ordered = false;
  // What its rail needs to pay it once only, such as the gas wallet's authorization.
  std::string credential;
  int64_t checked_block = 0;
  // Why it could not be paid when it was last tried.
  std::string obstacle;
  std::string reference;
  int64_t paid_block = 0;
  std::string proof_hash;
  absl::Time created_at;

  int64_t price = 0;
  // The payment's reference. Empty for a debt that is not redeemed.
  std::string paid_in;
};

}  // namespace tollbox::payment
