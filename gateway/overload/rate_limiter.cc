#include "gateway/overload/rate_limiter.h"

#include <algorithm>

namespace tollbox::gateway {

absl::Time ExpiryTable::Of(const std::string& name, absl::Time now) const {
  const auto found = deadlines_.find(name);
  return found == deadlines_.end() ? now : std::max(found->second, now);
}

bool ExpiryTable::HasRoomFor(const std::string& name, absl::Time now) {
  if (deadlines_.size() >= capacity_ && now >= next_sweep_) {
    std::erase_if(deadlines_, [&](const auto& entry) { return entry.second <= now; });
    next_sweep_ = now + absl::Seconds(1);
  }
  return deadlines_.size() < capacity_ || deadlines_.contains(name);
}

void ExpiryTable::Set(const std::string& name, absl::Time deadline, absl::Time now) {
  if (HasRoomFor(name, now)) deadlines_[name] = deadline;
}

absl::Duration RateLimiter::Wait(const std::string& name, absl::Time now) {
  const absl::Time repaid =
      repaid_.HasRoomFor(name, now) ? repaid_.Of(name, now) : std::max(others_repaid_, now);
  return std::max(absl::ZeroDuration(), repaid + per_unit_ - period_ - now);
}

void RateLimiter::Spend(const std::string& name, int64_t units, absl::Time now) {
  if (repaid_.HasRoomFor(name, now)) {
    repaid_.Set(name, repaid_.Of(name, now) + units * per_unit_, now);
  } else {
    others_repaid_ = std::max(others_repaid_, now) + units * per_unit_;
  }
}

}  // namespace tollbox::gateway
