#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/postgres/database.h"
#include "common/rpc/client.h"
#include "libs/json/value.h"
#include "payment-svc/clock.h"

namespace tollbox::payment {

// The `payment` of each job's receipt, by job id. A job with no receipt is left out.
using ReceiptTerms = std::map<std::string, json::Value>;
absl::StatusOr<ReceiptTerms> AskForReceiptTerms(const rpc::Client& ledger,
                                                const std::vector<std::string>& job_ids);

// Deletes what strangers can write without paying: free jobs, and payments that were left unspent
// or have failed. A payment that a receipt names stays, since the audit looks for it. So do the
// jobs of the operator's own keys. For one thread; replicas may race.
class Pruner {
 public:
  // Since the job's last attempt. It outlasts a payer's record of faults, and a daily audit.
  static constexpr absl::Duration kRetention = absl::Hours(3 * 24);

  using FindReceipts = std::function<absl::StatusOr<ReceiptTerms>(const std::vector<std::string>&)>;
  Pruner(postgres::Database& database, FindReceipts find_receipts, Clock clock)
      : database_(database), find_receipts_(std::move(find_receipts)), clock_(std::move(clock)) {}

  // Looks at the next page of payments, and gives the time to wait before another.
  absl::Duration Step();

 private:
  absl::Status PrunePage();

  postgres::Database& database_;
  const FindReceipts find_receipts_;
  const Clock clock_;
  // The last payment that was looked at. Empty between rounds.
  std::string cursor_;
};

}  // namespace tollbox::payment
