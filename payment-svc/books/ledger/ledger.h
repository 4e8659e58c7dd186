#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/async/periodic.h"
#include "common/postgres/database.h"
#include "common/rpc/client/client.h"
#include "libs/json/value.h"

namespace tollbox::payment {

// The `payment` of each job's receipt, by job id. A job with no receipt is left out.
using ReceiptTerms = std::map<std::string, json::Value>;
using FindReceipts = std::function<absl::StatusOr<ReceiptTerms>(const std::vector<std::string>&)>;

// As many as the ledger looks up at once.
inline constexpr size_t kMostReceipts = 256;

// Asks the ledger which of these jobs have run.
absl::StatusOr<ReceiptTerms> AskForReceiptTerms(const rpc::Client& ledger,
                                                const std::vector<std::string>& job_ids);

// Carries each settlement to the ledger, at least once. The ledger writes a repeat only once.
class Outbox {
 public:
  Outbox(postgres::Database& database, const rpc::Peer& ledger);

 private:
  absl::Duration Step();
  absl::Status Carry();

  postgres::Database& database_;
  const rpc::Client ledger_;
  // A backlog is carried a page at a time. This is the last payment of a page that was full.
  std::string cursor_;
  Periodic loop_;
};

}  // namespace tollbox::payment
