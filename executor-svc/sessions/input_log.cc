#include "executor-svc/sessions/input_log.h"

#include <ranges>

#include "common/telemetry/log.h"

namespace tollbox::executor {
namespace {

// Each took a paid command, and none starts while the ledger is down.
constexpr size_t kMaxInputRecords = 100'000;
constexpr size_t kInputRecordsAtOnce = 64;

}  // namespace

void InputLog::Add(sandbox::v1::InputRecord record) {
  record.clear_salt();
  const absl::MutexLock lock(mutex_);
  if (records_.size() < kMaxInputRecords) return records_.push_back(std::move(record));
  log::Error("a command's input will not be logged", {{"job_id", record.job_id()}});
}

std::vector<sandbox::v1::InputRecord> InputLog::Pending() const {
  const absl::MutexLock lock(mutex_);
  return {std::from_range, records_ | std::views::take(kInputRecordsAtOnce)};
}

void InputLog::Forget(const std::string& job_id) {
  const absl::MutexLock lock(mutex_);
  const auto found = std::ranges::find(records_, job_id, &sandbox::v1::InputRecord::job_id);
  if (found != records_.end()) records_.erase(found);
}

}  // namespace tollbox::executor
