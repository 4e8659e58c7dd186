#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/rpc/client/client.h"
#include "libs/json/value.h"

// Asks the ledger which jobs have run.
namespace tollbox::payment {

// The `payment` of each job's receipt, by job id. A job with no receipt is left out.
using ReceiptTerms = std::map<std::string, json::Value>;
using FindReceipts = std::function<absl::StatusOr<ReceiptTerms>(const std::vector<std::string>&)>;

// As many as the ledger looks up at once.
inline constexpr size_t kMostReceipts = 256;

absl::StatusOr<ReceiptTerms> AskForReceiptTerms(const rpc::Client& ledger,
                                                const std::vector<std::string>& job_ids);

}  // namespace tollbox::payment
