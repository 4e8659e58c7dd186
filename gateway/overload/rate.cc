#include "gateway/overload/rate.h"

#include <algorithm>

namespace tollbox::gateway {

absl::Time Deadlines::Of(const std::string& name, absl::Time now) const {
  const auto found = deadlines_.find(name);
  return found == deadlines_.end() ? now : std::max(found->second, now);
}

bool Deadlines::HasRoomFor(const std::string& name, absl::Time now) {
  if (deadlines_.size() >= capacity_ && now >= next_sweep_) {
    std::erase_if(deadlines_, [&](const auto& entry) { return entry.second <= now; });
    next_sweep_ = now + absl::Seconds(1);
  }
  return deadlines_.size() < capacity_ || deadlines_.contains(name);
}

void Deadlines::Set(const std::string& name, absl::Time deadline, absl::Time now) {
  if (HasRoomFor(name, now)) deadlines_[name] = deadline;
}

absl::Duration Rate::Wait(const std::string& name, absl::Time now) {
  const absl::Time repaid =
      repaid_.HasRoomFor(name, now) ? repaid_.Of(name, now) : std::max(others_repaid_, now);
  return std::max(absl::ZeroDuration(), repaid + per_unit_ - period_ - now);
}

void Rate::Spend(const std::string& name, int64_t units, absl::Time now) {
  if (repaid_.HasRoomFor(name, now)) {
    repaid_.Set(name, repaid_.Of(name, now) + units * per_unit_, now);
  } else {
    others_repaid_ = std::max(others_repaid_, now) + units * per_unit_;
  }
}

}  // namespace tollbox::gateway
