#pragma once

#include <absl/status/status.h>
#include <absl/synchronization/mutex.h>

#include <map>

#include "common/async/periodic.h"
#include "payment-svc/chain/transactions.h"
#include "tollbox/books/v1/books.pb.h"

namespace tollbox::payment {

// Adds up what the gas wallet's transactions cost, by their receipts. Each is counted once,
// whichever replicas see it and whenever they die. Thread-safe.
class GasMeter {
 public:
  GasMeter(const ChainSettings& settings, const Node& node, const Transactions& transactions,
           postgres::Database& database, telemetry::Registry& metrics, Clock clock);

  // Spares it asking for a receipt that its caller has. It does not block.
  void Note(int64_t transaction_id, const Receipt& receipt);

 private:
  // In wei, by transaction.
  using FeesPaid = std::map<int64_t, int64_t>;

  absl::Duration Step();
  // For transactions that are over, and were not noted.
  absl::Status CatchUp();
  absl::Status Record(const FeesPaid& fees);

  const ChainSettings& settings_;
  const Node& node_;
  const Transactions& transactions_;
  postgres::Database& database_;
  const Clock clock_;
  telemetry::Counter& ether_total_;
  telemetry::Counter& dollars_total_;
  absl::Mutex mutex_;
  FeesPaid noted_ ABSL_GUARDED_BY(mutex_);
  Periodic loop_;
};

// As BooksService.GetGasSpent.
books::v1::GetGasSpentResponse ReadGasSpent(postgres::Transaction& sql,
                                            const books::v1::GetGasSpentRequest& request);

}  // namespace tollbox::payment
