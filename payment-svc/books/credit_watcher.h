#pragma once

#include "common/async/periodic.h"
#include "common/rpc/client/client.h"
#include "payment-svc/rails/rails.h"

namespace tollbox::payment {

// Credit is spent long after it is bought, so this keeps asking a purchase's rail about it for as
// long as the payment may be undone. It freezes the credit of one that is undone and cannot be
// collected again, frees it if the money comes after all, and writes both to the log. It can die at
// any point, and replicas may race.
class CreditWatcher {
 public:
  CreditWatcher(postgres::Database& database, const Rails& rails, const rpc::Peer& ledger,
                Clock clock);

 private:
  absl::Duration Step();
  // The purchase that has waited longest for a look. It is put off, whatever comes of the look.
  absl::StatusOr<std::optional<postgres::Row>> TakeDue();
  absl::Status Recheck(const postgres::Row& purchase);
  absl::Status SetFrozen(const Payment& payment, bool frozen);
  absl::Status AppendEvent(const postgres::Row& purchase);

  postgres::Database& database_;
  const Rails& rails_;
  const rpc::Client ledger_;
  const Clock clock_;
  Periodic loop_;
};

}  // namespace tollbox::payment
