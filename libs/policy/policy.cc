#include "libs/policy/policy.h"

#include <absl/strings/str_cat.h>

#include "libs/evm/dollars.h"

namespace tollbox::policy {
namespace {

std::string WindowName(absl::Duration window) {
  if (window == absl::Minutes(1)) return "minute";
  if (window == absl::Hours(1)) return "hour";
  return window == absl::Hours(24) ? "day" : absl::FormatDuration(window);
}

}  // namespace

absl::Time Limit::WindowEnd(absl::Time now) const {
  return absl::UnixEpoch() + absl::Floor(now - absl::UnixEpoch(), window) + window;
}

std::string Limit::ToString() const {
  std::string amount = absl::StrCat(max, max == 1 ? " call" : " calls");
  if (increment != 1) amount = absl::StrCat(max, " points");
  if (increment_from) amount = absl::StrCat(max, " in ", increment_from->text());
  if (counts_money) amount = "$" + evm::FormatDollars(max);
  return absl::StrCat(amount, " per ", WindowName(window));
}

}  // namespace tollbox::policy
