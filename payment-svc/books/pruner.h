#pragma once

#include <string>

#include "common/postgres/database.h"
#include "payment-svc/books/ledger/ledger.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// Deletes what strangers can write without paying: free jobs, and payments and draws that were
// left unspent or have failed. A payment that a receipt names stays, since the audit looks for it.
// So do the jobs of the operator's own keys. For one thread; replicas may race.
class Pruner {
 public:
  // Since the job's last attempt. It outlasts a payer's record of faults, and a daily audit.
  static constexpr absl::Duration kRetention = absl::Hours(3 * 24);

  Pruner(postgres::Database& database, FindReceipts find_receipts, Clock clock)
      : database_(database), find_receipts_(std::move(find_receipts)), clock_(std::move(clock)) {}

  // Looks at the next page of payments, and gives the time to wait before another.
  absl::Duration Step();

 private:
  absl::Status PrunePage();

  postgres::Database& database_;
  const FindReceipts find_receipts_;
  const Clock clock_;
  // The last job that was looked at. Empty between rounds.
  std::string cursor_;
};

}  // namespace tollbox::payment
