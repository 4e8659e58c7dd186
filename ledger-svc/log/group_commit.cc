#include "ledger-svc/log/group_commit.h"

namespace tollbox::ledger {

GroupCommit::GroupCommit(Bounds bounds, telemetry::Gauge& queued, Commit commit)
    : bounds_(bounds), queued_(queued), commit_(std::move(commit)), writer_([this] {
        while (CommitGroup()) continue;
        return absl::InfiniteDuration();
      }) {}

Task<absl::StatusOr<tree::Leaf>> GroupCommit::Append(const Record& record) {
  Waiter waiter{.record = record};
  if (!Enqueue(waiter)) {
    co_return absl::ResourceExhaustedError("the ledger's queue is full; try again shortly");
  }
  writer_.Wake();
  co_await waiter.answered.Wait();
  co_return std::move(waiter.answer);
}

bool GroupCommit::Enqueue(Waiter& waiter) {
  const std::scoped_lock lock(mutex_);
  if (queue_.size() >= bounds_.queued_records || queued_bytes_ >= bounds_.queued_bytes) {
    return false;
  }
  queue_.push_back(&waiter);
  queued_bytes_ += waiter.record.bytes;
  queued_.Increment();
  return true;
}

std::vector<GroupCommit::Waiter*> GroupCommit::TakeGroup() {
  const std::scoped_lock lock(mutex_);
  std::vector<Waiter*> group;
  size_t bytes = 0;
  while (!queue_.empty() && group.size() < bounds_.group_records && bytes < bounds_.group_bytes) {
    group.push_back(queue_.front());
    queue_.pop_front();
    bytes += group.back()->record.bytes;
  }
  queued_bytes_ -= bytes;
  queued_.Decrement(static_cast<double>(group.size()));
  return group;
}

bool GroupCommit::CommitGroup() {
  const std::vector<Waiter*> group = TakeGroup();
  if (group.empty()) return false;
  std::vector<const Record*> records;
  records.reserve(group.size());
  for (const Waiter* waiter : group) records.push_back(&waiter->record);

  absl::StatusOr<std::vector<tree::Leaf>> leaves = commit_(records);
  for (size_t i = 0; i < group.size(); ++i) {
    if (leaves.ok()) {
      group[i]->answer = std::move((*leaves)[i]);
    } else {
      group[i]->answer = leaves.status();
    }
    // A copy, because the waiter is gone as soon as its call goes on.
    Latch(group[i]->answered).Set();
  }
  return true;
}

}  // namespace tollbox::ledger
