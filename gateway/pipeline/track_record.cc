#include "gateway/pipeline/track_record.h"

#include <algorithm>

namespace tollbox::gateway {

void TrackRecord::Note(std::string_view runtime, bool succeeded, absl::Time now) {
  const absl::MutexLock lock(mutex_);
  Calls& calls = by_runtime_[std::string(runtime)];
  calls.succeeded.push_back(succeeded);
  if (calls.succeeded.size() > kCallsKept) calls.succeeded.pop_front();
  if (succeeded) calls.last_success = now;
}

TrackRecord::Summary TrackRecord::Of(std::string_view runtime) const {
  const absl::MutexLock lock(mutex_);
  const auto found = by_runtime_.find(runtime);
  if (found == by_runtime_.end()) return {};
  const Calls& calls = found->second;
  return {calls.succeeded.size(), static_cast<size_t>(std::ranges::count(calls.succeeded, true)),
          calls.last_success};
}

}  // namespace tollbox::gateway
