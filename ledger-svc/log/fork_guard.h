#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <filesystem>
#include <optional>

#include "common/files/unique_fd.h"
#include "common/postgres/database.h"
#include "ledger-svc/log/log_keys.h"
#include "libs/tlog/checkpoint.h"

namespace tollbox::ledger {

// Remembers the newest checkpoint outside the database, which may be restored to an older state or
// fail over to a standby that lags. To sign on from there would contradict receipts that others
// hold. Calls block, and are thread-safe.
class ForkGuard {
 public:
  struct Options {
    // Without one, nothing is remembered across a restart.
    std::optional<std::filesystem::path> file;
    // A checkpoint from the operator. The log must extend it, and it stands in for a missing file.
    std::optional<tlog::Checkpoint> known;
    // How long a replica that has neither waits for a running one to vouch for the database.
    absl::Duration patience = absl::Seconds(5);
  };

  ForkGuard(postgres::Database& database, Options options)
      : database_(database), options_(std::move(options)) {}

  // Call it before anything is signed, and then Patrol once the log is open.
  // FailedPrecondition: the log has lost entries, or nothing shows that it has not, or the file
  // cannot be kept.
  absl::Status Admit(const LogKeys& keys);

  // What the log must extend. Ask before reading the head that it is compared with.
  tlog::Checkpoint newest() const;
  // Call it after each commit, before the entries are acknowledged. The file then survives the
  // process at once, and the machine after the next Patrol.
  void Remember(const tlog::Checkpoint& committed);

  // Checks the log, learns what other replicas have added, syncs the file, and vouches for
  // newcomers. DataLoss: the log has lost entries.
  absl::Status Patrol();

 private:
  absl::StatusOr<std::optional<tlog::Checkpoint>> ReadFile() const;
  absl::StatusOr<tlog::Checkpoint> HeadAfter(const tlog::Checkpoint& earlier) const;
  absl::StatusOr<bool> IsStale(const tlog::Checkpoint& saved) const;
  absl::StatusOr<bool> NeedsVouching(const LogKeys& keys) const;
  absl::Status AwaitVouching() const;
  absl::Status Sync();

  postgres::Database& database_;
  const Options options_;
  UniqueFd file_ ABSL_GUARDED_BY(mutex_);
  mutable absl::Mutex mutex_;
  tlog::Checkpoint newest_ ABSL_GUARDED_BY(mutex_);
  bool synced_ ABSL_GUARDED_BY(mutex_) = true;
};

}  // namespace tollbox::ledger
