#pragma once

#include <absl/status/statusor.h>

#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "common/async/latch.h"
#include "common/async/periodic.h"
#include "common/async/task.h"
#include "common/telemetry/metrics.h"
#include "ledger-svc/log/tree.h"
#include "ledger-svc/record.h"

namespace tollbox::ledger {

// A bounded queue before one writer thread. A lone record is committed at once, and those that
// arrive during a commit share the next. Safe to call from any thread.
class GroupCommit {
 public:
  struct Bounds {
    size_t queued_records = 4096;
    size_t queued_bytes = 256 << 20;
    // A group ends at either of these, so that the head is never locked for long.
    size_t group_records = 256;
    size_t group_bytes = 8 << 20;
  };

  // Writes all the records or none, and gives a leaf for each.
  using Commit =
      std::function<absl::StatusOr<std::vector<tree::Leaf>>(std::span<const Record* const>)>;

  GroupCommit(Bounds bounds, telemetry::Gauge& queued, Commit commit);

  // Completes when the record's group has committed or failed, which must precede the destructor.
  // ResourceExhausted: the queue is full, and nothing was written.
  Task<absl::StatusOr<tree::Leaf>> Append(const Record& record);

 private:
  struct Waiter {
    const Record& record;
    absl::StatusOr<tree::Leaf> answer{};
    Latch answered;
  };

  bool Enqueue(Waiter& waiter);
  std::vector<Waiter*> TakeGroup();
  // Returns false if the queue was empty.
  bool CommitGroup();

  const Bounds bounds_;
  telemetry::Gauge& queued_;
  const Commit commit_;
  std::mutex mutex_;
  std::deque<Waiter*> queue_;
  size_t queued_bytes_ = 0;
  Periodic writer_;
};

}  // namespace tollbox::ledger
