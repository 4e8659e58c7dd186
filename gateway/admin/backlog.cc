#include "gateway/admin/backlog.h"

#include "common/telemetry/log.h"

namespace tollbox::gateway {
namespace {

constexpr size_t kMostWaiting = 10'000;
// An operator who stops something must not wait on a ledger that is frozen.
constexpr absl::Duration kPatience = absl::Seconds(2);

}  // namespace

Task<bool> Backlog::Add(ledger::v1::AppendEventRequest event) {
  const std::string request_id = event.request_id();
  std::unique_lock lock(mutex_);
  if (waiting_.size() >= kMostWaiting) co_return false;
  const bool is_first = waiting_.empty();
  waiting_.push_back(std::move(event));
  lock.unlock();

  bool is_appended = false;
  if (is_first) is_appended = co_await Flush();
  if (!is_appended)
    log::Warning("an admin entry waits for the ledger", {{"request_id", request_id}});
  co_return true;
}

// Two may run at once, since the ledger writes a repeated event only once.
Task<bool> Backlog::Flush() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    const ledger::v1::AppendEventRequest event = waiting_.front();
    lock.unlock();
    const auto appended =
        co_await ledger_.client().Call<ledger::v1::AppendEventResponse>(event, kPatience);
    if (!appended.ok()) co_return false;
    lock.lock();
    if (!waiting_.empty() && waiting_.front().event_id() == event.event_id()) waiting_.pop_front();
  }
  lock.unlock();
  co_return true;
}

}  // namespace tollbox::gateway
