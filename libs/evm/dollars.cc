#include "libs/evm/dollars.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "libs/evm/types.h"

namespace tollbox::evm {
namespace {

constexpr size_t kDecimals = 6;
constexpr int64_t kUnitsPerDollar = 1'000'000;
constexpr int64_t kMaxUnits = 1'000'000'000 * kUnitsPerDollar;

}  // namespace

std::optional<int64_t> ParseDollars(std::string_view text) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(absl::StripPrefix(text, "$"), absl::MaxSplits('.', 1));
  const auto& [whole, fraction] = parts;
  if ((whole.empty() && fraction.empty()) || fraction.size() > kDecimals) return std::nullopt;
  const std::optional<Word> units = Word::ParseDecimal(
      absl::StrCat(whole, fraction, std::string(kDecimals - fraction.size(), '0')));
  if (!units || units->Saturated() > kMaxUnits) return std::nullopt;
  return units->Saturated();
}

std::string FormatDollars(int64_t units) {
  std::string text = absl::StrFormat("%d.%06d", units / kUnitsPerDollar, units % kUnitsPerDollar);
  for (size_t decimals = kDecimals; decimals > 2 && text.back() == '0'; --decimals) text.pop_back();
  return text;
}

}  // namespace tollbox::evm
