#include "libs/policy/parse/read_limits.h"

#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>

#include "libs/evm/dollars.h"
#include "libs/policy/parse/read_condition.h"

namespace tollbox::policy {
namespace {

constexpr size_t kMaxCounterNameBytes = 128;
constexpr int64_t kMaxWindowSeconds = 366 * 24 * 3600;

// Such as "minute", "1m", "24 hours" or "60", which is seconds.
std::optional<absl::Duration> ParseWindow(std::string_view text) {
  static const LazyRE2 kWindow = {
      R"(\s*(\d{0,8})\s*(|s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?)\s*)"};
  std::string digits, unit;
  int64_t seconds = 1;
  if (!RE2::FullMatch(text, *kWindow, &digits, &unit) || (digits.empty() && unit.empty()) ||
      (!digits.empty() && !absl::SimpleAtoi(digits, &seconds))) {
    return std::nullopt;
  }
  for (const auto& [letter, length] : {std::pair{'m', 60}, {'h', 3600}, {'d', 86'400}}) {
    if (unit.starts_with(letter)) seconds *= length;
  }
  if (seconds < 1 || seconds > kMaxWindowSeconds) return std::nullopt;
  return absl::Seconds(seconds);
}

absl::StatusOr<absl::Duration> ReadWindow(const Field& field) {
  const std::optional<int64_t> seconds = field.value().AsInteger();
  const std::optional<absl::Duration> window =
      ParseWindow(seconds ? absl::StrCat(*seconds) : field.value().Text());
  if (window) return *window;
  return field.MustBe(R"("minute", "hour", "day", "15m" or a number of seconds, up to a year)");
}

absl::StatusOr<Scope> ReadScope(const Field& field) {
  if (!field.IsSet()) return Scope::kGrant;
  ABSL_ASSIGN_OR_RETURN(const std::string name, field.OneOf(WordList{"grant", "payer", "global"}));
  if (name == "grant") return Scope::kGrant;
  return name == "payer" ? Scope::kPayer : Scope::kGlobal;
}

absl::StatusOr<int64_t> ReadDollars(const Field& field) {
  const json::Number* number = field.value().AsNumber();
  const int64_t units =
      evm::ParseDollars(number ? number->literal : field.value().Text()).value_or(0);
  if (units > 0) return units;
  return field.MustBe("dollars, more than 0, such as 0.50");
}

// Sets what the limit counts, and how many of them it allows.
absl::Status ReadMeasure(const Field& field, std::span<const json::Value> schemas, Limit& limit) {
  const Field source = field["increment_from"];
  const Field increment = field["increment"];
  if (source.IsSet() && increment.IsSet()) return field.Refuse("has two increments; keep one");
  limit.counts_money = source.value().Text() == "price";
  const json::Value most = field["max"].value();
  if (!source.IsSet() && ((most.AsNumber() && !most.AsInteger()) || most.Text().contains('$'))) {
    return field["max"].Refuse(R"(counts whole calls; for dollars, add "increment_from": "price")");
  }
  ABSL_ASSIGN_OR_RETURN(limit.max,
                        limit.counts_money ? ReadDollars(field["max"]) : field["max"].Integer(1));
  if (increment.IsSet()) {
    ABSL_ASSIGN_OR_RETURN(limit.increment, increment.Integer(1));
  } else if (source.IsSet() && !limit.counts_money) {
    if (!source.value().Text().starts_with("args.")) {
      return source.MustBe(R"("price", or an argument such as "args.timeout_ms")");
    }
    ABSL_ASSIGN_OR_RETURN(limit.increment_from, ReadNumberPath(source, schemas));
  }
  return absl::OkStatus();
}

absl::StatusOr<Limit> ReadLimit(const Field& field, std::span<const json::Value> schemas) {
  ABSL_RETURN_IF_ERROR(field.HasOnlyKeys(
      {"counter", "window", "max", "scope", "increment", "increment_from", "on_deny"}));
  Limit limit{.place = field.path(), .counter = std::string(field["counter"].value().Text())};
  if (limit.counter.empty() || limit.counter.size() > kMaxCounterNameBytes) {
    return field["counter"].MustBe(absl::StrCat("a name of 1 to ", kMaxCounterNameBytes, " bytes"));
  }
  ABSL_ASSIGN_OR_RETURN(limit.window, ReadWindow(field["window"]));
  ABSL_ASSIGN_OR_RETURN(limit.scope, ReadScope(field["scope"]));
  ABSL_ASSIGN_OR_RETURN(limit.message, field["on_deny"].Text());
  ABSL_RETURN_IF_ERROR(ReadMeasure(field, schemas, limit));
  return limit;
}

// {max, window}, or "5/hour". Its counter has no name.
absl::StatusOr<Limit> ReadRateLimit(const Field& field) {
  Limit limit{.place = field.path()};
  if (field.value().AsObject()) {
    ABSL_RETURN_IF_ERROR(field.HasOnlyKeys({"max", "window", "scope"}));
    ABSL_ASSIGN_OR_RETURN(limit.max, field["max"].Integer(1));
    ABSL_ASSIGN_OR_RETURN(limit.window, ReadWindow(field["window"]));
    ABSL_ASSIGN_OR_RETURN(limit.scope, ReadScope(field["scope"]));
    return limit;
  }
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(field.value().Text(), absl::MaxSplits('/', 1));
  const std::optional<absl::Duration> window = ParseWindow(parts.second);
  if (!window || !absl::SimpleAtoi(parts.first, &limit.max) || limit.max < 1) {
    return field.MustBe(R"(like {"max": 10, "window": 60} or "10/minute")");
  }
  limit.window = *window;
  return limit;
}

std::string CounterId(std::string_view owner, const Limit& limit) {
  constexpr std::string_view kScopes[] = {"grant", "payer", "global"};
  std::string unit = limit.counts_money ? "price" : "calls";
  if (limit.increment_from) unit = limit.increment_from->text();
  return absl::StrCat(owner, "/", limit.counter, "/", absl::ToInt64Seconds(limit.window), "/",
                      kScopes[std::to_underlying(limit.scope)], "/", unit);
}

}  // namespace

absl::StatusOr<std::vector<Limit>> ReadLimits(const Field& section, std::string_view owner,
                                              std::span<const json::Value> schemas) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Field> items, section["limits"].Items());
  std::vector<Limit> limits;
  for (const Field& item : items) {
    ABSL_ASSIGN_OR_RETURN(Limit limit, ReadLimit(item, schemas));
    limit.counter = CounterId(owner, limit);
    const auto twin = std::ranges::find(limits, limit.counter, &Limit::counter);
    if (twin != limits.end()) {
      return item.Refuse(absl::StrCat("has the counter and window of ", twin->place, "; keep one"));
    }
    limits.push_back(std::move(limit));
  }
  if (const Field rate_limit = section["rate_limit"]; rate_limit.IsSet()) {
    ABSL_ASSIGN_OR_RETURN(Limit limit, ReadRateLimit(rate_limit));
    limit.counter = CounterId(owner, limit);
    if (!section["action"].IsSet()) limit.message = section["reason"].value().Text();
    limits.push_back(std::move(limit));
  }
  return limits;
}

}  // namespace tollbox::policy
