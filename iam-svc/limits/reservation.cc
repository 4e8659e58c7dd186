#include "iam-svc/limits/reservation.h"

#include <utility>

#include "libs/json/json.h"

namespace tollbox::iam {

std::string Count::KeyAt(absl::Time now) const {
  return json::Write(
      json::Array{subject, limit.counter, absl::ToUnixSeconds(limit.WindowEnd(now))});
}

const Count* Reservation::FindFull(std::span<const Count> counts) const {
  if (share_.held) return nullptr;
  const absl::Time now = table_.now();
  const Count* full = nullptr;
  for (const Count& count : counts) {
    const policy::Limit& limit = count.limit;
    if (count.amount == 0 || count.amount <= limit.max - table_.Used(count.KeyAt(now))) continue;
    if (full == nullptr || limit.WindowEnd(now) > full->limit.WindowEnd(now)) full = &count;
  }
  return full;
}

void Reservation::Take(std::span<const Count> counts) {
  if (!std::exchange(share_.held, true)) {
    for (const Count& count : counts) {
      share_.counters.push_back(count.KeyAt(table_.now()));
      share_.amounts.push_back(count.amount);
      table_.Add(share_.counters.back(), count.amount, count.limit.WindowEnd(table_.now()));
    }
  }
  if (attempt_.number > share_.latest_attempt) Save();
}

bool Reservation::GiveBack() {
  if (attempt_.number < share_.latest_attempt) return false;
  table_.LockCounters(share_.counters);
  for (size_t i = 0; i < share_.counters.size(); ++i) {
    table_.Subtract(share_.counters[i], share_.amounts[i]);
  }
  share_.counters.clear();
  share_.amounts.clear();
  Save();
  return std::exchange(share_.held, false);
}

void Reservation::Save() {
  share_.latest_attempt = attempt_.number;
  share_.changed = true;
}

}  // namespace tollbox::iam
