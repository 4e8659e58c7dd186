#include "executor-svc/jobs/halts.h"

#include <vector>

namespace tollbox::executor {

// A stop may resume the job and destroy its entry, so it goes through a copy, with no lock held.
Halts::Entry::Entry(Halts& halts, std::string job_id, const std::stop_token& abandoned)
    : halts_(halts),
      job_id_(std::move(job_id)),
      on_abandoned_(abandoned, [this] { std::stop_source(cancel_).request_stop(); }) {
  const absl::MutexLock lock(halts_.mutex_);
  place_ = halts_.entries_.insert(halts_.entries_.end(), this);
}

Halts::Entry::~Entry() {
  const absl::MutexLock lock(halts_.mutex_);
  halts_.entries_.erase(place_);
}

void Halts::Entry::Start() {
  absl::ReleasableMutexLock lock(halts_.mutex_);
  if (state_ == State::kWaiting) {
    state_ = State::kStarted;
    return;
  }
  lock.Release();
  cancel_.request_stop();
}

void Halts::Halt(std::string_view job_id, bool kill) {
  std::vector<std::stop_source> stops;
  absl::ReleasableMutexLock lock(mutex_);
  for (Entry* entry : entries_) {
    if (entry->job_id_ != job_id) continue;
    if (entry->state_ != Entry::State::kStarted) {
      entry->state_ = Entry::State::kWithdrawn;
      stops.push_back(entry->cancel_);
    } else if (kill) {
      stops.push_back(entry->kill_);
    }
  }
  lock.Release();
  for (std::stop_source& stop : stops) stop.request_stop();
}

}  // namespace tollbox::executor
