#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <vector>

#include "common/postgres/transaction.h"
#include "ledger-svc/log/log_keys.h"
#include "ledger-svc/log/tree.h"

// Changing the log's key. The tree stays, so the new key's checkpoints cover every old receipt.
namespace tollbox::ledger::handover {

// If `keys.previous` signs the log, appends a `key` entry and makes the log the current key's.
// Otherwise it does nothing, and neither does it after an error.
// FailedPrecondition: the current key has another origin, or was retired before.
absl::Status TakeOver(postgres::Transaction& transaction, const LogKeys& keys, absl::Time now);

// Oldest first, each with the proof that was made for it then.
std::vector<tree::ProvenEntry> List(postgres::Transaction& transaction);

}  // namespace tollbox::ledger::handover
