#include "payment-svc/pricing/price_list.h"

#include "libs/evm/dollars.h"
#include "operations/accounts/credits.h"
#include "operations/sessions/sessions.h"

namespace tollbox::payment {

PriceList::PriceList()
    : prices_{
          {"browser", 50'000},       {"exec", 10'000},
          {"sandbox.short", 10'000}, {"sandbox.standard", 60'000},
          {"tool", 50'000},          {"tool_compute_sandbox", 150'000},
          {"tool_dry_run", 10'000},  {"sandbox_agent", 250'000},
          {"sandbox_exec", 10'000},  {"sandbox_code", 10'000},
          {"sandbox_port", 10'000},  {"session", 50'000},
          {"snapshot", 10'000},
      } {}

PriceList PriceList::Read(const config::Section& prices) {
  PriceList list;
  for (auto& [price_class, price] : list.prices_) {
    const std::optional<int64_t> set =
        evm::ParseDollars(prices.Text(price_class, evm::FormatDollars(price)));
    if (!set) prices.Reject(price_class, "must be dollars with up to six decimals, such as 0.01");
    price = set.value_or(price);
  }
  return list;
}

std::optional<int64_t> PriceList::Find(const std::string& price_class) const {
  if (price_class == operations::kFreePriceClass) return 0;
  if (const std::optional<int64_t> credit = operations::CreditIn(price_class)) return credit;
  const auto [unit, count] =
      operations::CountIn(price_class).value_or(operations::CountedPrice{price_class, 1});
  const auto found = prices_.find(std::string(unit));
  if (found == prices_.end() || found->second > INT64_MAX / count) return std::nullopt;
  return count * found->second;
}

}  // namespace tollbox::payment
