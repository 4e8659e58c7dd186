#include "executor-svc/jobs/reservations.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <vector>

#include "libs/crypto/crypto.h"

namespace tollbox::executor {

std::string Reservations::Add(AdmittedJob admitted, absl::Duration ttl) {
  std::string id = crypto::RandomUuid();
  const absl::MutexLock lock(mutex_);
  entries_.emplace(id, Entry{std::move(admitted), clock_.Elapsed() + ttl});
  open_.Increment();
  reaper_.Wake();
  return id;
}

std::optional<AdmittedJob> Reservations::Take(const std::string& id, const job::v1::Job& job) {
  {
    const absl::MutexLock lock(mutex_);
    const auto found = entries_.find(id);
    if (found == entries_.end()) return std::nullopt;
    if (google::protobuf::util::MessageDifferencer::Equals(found->second.admitted.staged.job(),
                                                           job)) {
      open_.Decrement();
      return std::move(entries_.extract(found).mapped().admitted);
    }
  }
  Cancel(id);
  return std::nullopt;
}

void Reservations::Cancel(const std::string& id) {
  const absl::MutexLock lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  found->second.lapses_at = absl::ZeroDuration();
  reaper_.Wake();
}

absl::Duration Reservations::DropLapsed() {
  // Declared before the lock, so that their slots are given back without it.
  std::vector<AdmittedJob> lapsed;
  const absl::MutexLock lock(mutex_);
  const absl::Duration now = clock_.Elapsed();
  absl::Duration wait = absl::Minutes(1);
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (entry->second.lapses_at > now) {
      wait = std::min(wait, entry->second.lapses_at - now);
      ++entry;
      continue;
    }
    lapsed.push_back(std::move(entry->second.admitted));
    entry = entries_.erase(entry);
    open_.Decrement();
  }
  return wait;
}

}  // namespace tollbox::executor
