#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/postgres/transaction.h"
#include "ledger-svc/log/entry.h"
#include "ledger-svc/log/log_keys.h"
#include "libs/tlog/checkpoint.h"
#include "libs/tlog/tile.h"

// The Merkle tree in PostgreSQL. Nothing of it is held in memory, and every call touches
// O(log size) rows for each entry. DataLoss means that the tables were changed by other hands.
namespace tollbox::ledger::tree {

// Starts an empty log if there is none, checks its head, and returns its size.
// FailedPrecondition: the log is signed by another key.
absl::StatusOr<uint64_t> Open(postgres::Transaction& transaction, const LogKeys& keys);

// The same for a log that exists. It locks the head.
absl::StatusOr<uint64_t> CheckHead(postgres::Transaction& transaction,
                                   const tlog::VerifierKey& key);

// The log as it is now, under `earlier`'s origin. DataLoss: it does not extend `earlier`.
absl::StatusOr<tlog::Checkpoint> HeadAfter(postgres::Transaction& transaction,
                                           const tlog::Checkpoint& earlier);

struct Leaf {
  int64_t index = 0;
  std::string hash;
  // An earlier entry had the same kind and subject, and this is its leaf.
  bool repeated = false;
};

struct Growth {
  // One for each entry, in order.
  std::vector<Leaf> leaves;
  uint64_t size = 0;
  std::string root;
};

// Adds the entries that are new and signs one checkpoint, which is stored and not returned: it may
// be shown only once the transaction has committed. Other writers wait until then.
// After an error nothing has been written. DataLoss: the log does not extend `earlier`.
absl::StatusOr<Growth> Append(postgres::Transaction& transaction,
                              std::span<const Entry* const> entries, const LogKeys& keys,
                              const tlog::Checkpoint& earlier = {});

// Gives its text.
std::optional<std::string> FindEntry(postgres::Transaction& transaction, std::string_view kind,
                                     std::string_view subject);

absl::StatusOr<std::string> LatestCheckpoint(postgres::Transaction& transaction);

struct ProvenEntry {
  std::string entry;
  // A C2SP tlog-proof under the latest checkpoint.
  std::string proof;
};

// NotFound: no entry has that hash.
absl::StatusOr<ProvenEntry> Prove(postgres::Transaction& transaction, std::string_view leaf_hash);

// These two check what they give against the root, since caches keep it for good.
// NotFound: the log is too short.
absl::StatusOr<std::string> ReadTile(postgres::Transaction& transaction, const tlog::Tile& tile);
// InvalidArgument unless 0 < old_size <= new_size.
absl::StatusOr<std::vector<std::string>> ProveConsistency(postgres::Transaction& transaction,
                                                          uint64_t old_size, uint64_t new_size);

}  // namespace tollbox::ledger::tree
