#include <absl/status/status_macros.h>
#include <re2/re2.h>

#include <algorithm>

#include "executor-svc/tools/pure.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools {
namespace {

constexpr size_t kMaxPatternBytes = 4096;
constexpr int kMaxGroups = 100;
constexpr int64_t kDefaultLimit = 1000;

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

// Rewrites JavaScript's \u00e9 and \u{1F600}, and puts the flags in front.
absl::StatusOr<std::string> ToRe2Syntax(std::string_view pattern, std::string_view flags) {
  static const LazyRE2 kCodePoint = {R"(\\u(?:([[:xdigit:]]{4})|\{([[:xdigit:]]+)\}))"};
  if (pattern.size() > kMaxPatternBytes) {
    return Fail("The pattern must be at most ", kMaxPatternBytes, " bytes long.");
  }
  std::string result;
  for (const char flag : {'i', 'm', 's'}) {
    if (flags.contains(flag)) result += {'(', '?', flag, ')'};
  }
  while (!pattern.empty()) {
    std::string_view plain, braced;
    if (RE2::Consume(&pattern, *kCodePoint, &plain, &braced)) {
      absl::StrAppend(&result, "\\x{", plain, braced, "}");
      continue;
    }
    if (pattern.starts_with("\\C")) return Fail("\\C could match half a character. Use a dot.");
    const std::string_view next = pattern.substr(0, pattern.front() == '\\' ? 2 : 1);
    result += next;
    pattern.remove_prefix(next.size());
  }
  return result;
}

absl::Status CheckPattern(const RE2& pattern) {
  static const LazyRE2 kBacktracking = {R"(^(\(\?(=|!|<=|<!)|\\[1-9k]))"};
  if (!pattern.ok()) {
    const bool backtracks = RE2::PartialMatch(pattern.error_arg(), *kBacktracking);
    return Fail("The pattern is not valid RE2 syntax: ", text::Quote(pattern.error()), ".",
                backtracks ? " There is no lookaround or backreference; use a group." : "");
  }
  if (pattern.NumberOfCapturingGroups() <= kMaxGroups) return absl::OkStatus();
  return Fail("The pattern may have at most ", kMaxGroups, " groups.");
}

// Adds to `bytes` about what the match will take as JSON, before it makes the copies.
Output Describe(const RE2& pattern, std::span<const std::string_view> found, int64_t index,
                size_t& bytes) {
  constexpr size_t kPunctuation = 8;
  const std::map<std::string, int>& names = pattern.NamedCapturingGroups();
  for (const std::string_view part : found) bytes += part.size() + kPunctuation;
  for (const auto& [name, number] : names) bytes += name.size() + found[number].size();
  ABSL_RETURN_IF_ERROR(CheckOutputSize(bytes));

  json::Array groups;
  for (const std::string_view group : found.subspan(1)) {
    groups.push_back(group.data() == nullptr ? json::Value() : json::Value(group));
  }
  json::Object named;
  for (const auto& [name, number] : names) named.emplace_back(name, groups[number - 1]);
  json::Value match =
      json::Object{{"text", found[0]}, {"index", index}, {"groups", std::move(groups)}};
  if (!named.empty()) match.Set("named", std::move(named));
  return match;
}

Output FindAll(const RE2& pattern, std::string_view input, int64_t limit) {
  CpuBudget budget;
  std::vector<std::string_view> found(1 + pattern.NumberOfCapturingGroups());
  json::Array matches;
  size_t from = 0, counted = 0, bytes = 0;
  int64_t index = 0;
  while (from <= input.size() && pattern.Match(input, from, input.size(), RE2::UNANCHORED,
                                               found.data(), static_cast<int>(found.size()))) {
    ABSL_RETURN_IF_ERROR(budget.Check());
    const size_t start = found[0].data() - input.data();
    from = start + std::max<size_t>(found[0].size(), 1);
    // An empty match can be found between the bytes of one character.
    if (start < input.size() && !StartsCharacter(input[start])) continue;
    if (std::ssize(matches) == limit) {
      return json::Object{{"matched", true}, {"matches", std::move(matches)}, {"truncated", true}};
    }
    index += std::ranges::count_if(input.substr(counted, start - counted), StartsCharacter);
    counted = start;
    ABSL_ASSIGN_OR_RETURN(json::Value match, Describe(pattern, found, index, bytes));
    matches.push_back(std::move(match));
  }
  const bool matched = !matches.empty();
  return json::Object{{"matched", matched}, {"matches", std::move(matches)}};
}

}  // namespace

Output RegexMatch(const json::Value& arguments) {
  ABSL_ASSIGN_OR_RETURN(const std::string source,
                        ToRe2Syntax(arguments["pattern"].Text(), arguments["flags"].Text()));
  const RE2 pattern(source, RE2::Quiet);
  ABSL_RETURN_IF_ERROR(CheckPattern(pattern));
  const std::string_view input = arguments["input"].Text();
  ABSL_RETURN_IF_ERROR(CheckSearchCost(pattern, input.size()));
  return FindAll(pattern, input, arguments["limit"].AsInteger().value_or(kDefaultLimit));
}

}  // namespace tollbox::executor::tools
