#pragma once

#include <absl/time/time.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <ranges>
#include <string>
#include <type_traits>
#include <vector>

namespace tollbox::postgres {

// One field of each item, as an array parameter. `unnest` makes rows of such columns again.
template <typename Items, typename Field>
auto Column(const Items& items, Field field) {
  using Given =
      std::remove_cvref_t<std::invoke_result_t<Field, std::ranges::range_reference_t<const Items>>>;
  using Value =
      std::conditional_t<std::integral<Given>, int64_t,
                         std::conditional_t<std::same_as<Given, absl::Time>, Given, std::string>>;
  std::vector<Value> column;
  column.reserve(std::size(items));
  for (const auto& item : items) column.emplace_back(std::invoke(field, item));
  return column;
}

}  // namespace tollbox::postgres
