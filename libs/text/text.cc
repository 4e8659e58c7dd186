#include "libs/text/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace tollbox::text {
namespace {

constexpr size_t kMaxQuotedBytes = 64;

// Takes one character, or one ill-formed sequence, off the front. Returns whether it was sound.
bool TakeCharacter(std::string_view& bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  const auto available = static_cast<int32_t>(std::min<size_t>(bytes.size(), U8_MAX_LENGTH));
  int32_t length = 0;
  UChar32 character = 0;
  U8_NEXT(data, length, available, character);  // NOLINT(bugprone-inc-dec-in-conditions)
  bytes.remove_prefix(length);
  return character >= 0;
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

bool IsValidUtf8(std::string_view bytes) {
  while (!bytes.empty()) {
    if (!TakeCharacter(bytes)) return false;
  }
  return true;
}

std::string ToValidUtf8(std::string_view bytes) {
  std::string valid;
  valid.reserve(bytes.size());
  while (!bytes.empty()) {
    const std::string_view before = bytes;
    valid += TakeCharacter(bytes) ? before.substr(0, before.size() - bytes.size()) : "\uFFFD";
  }
  return valid;
}

std::string_view DropCutCharacter(std::string_view bytes) {
  const size_t start = bytes.size() - std::min<size_t>(bytes.size(), U8_MAX_LENGTH);
  const auto* tail = reinterpret_cast<const uint8_t*>(bytes.data()) + start;
  auto length = static_cast<int32_t>(bytes.size() - start);
  U8_TRUNCATE_IF_INCOMPLETE(tail, 0, length);
  return bytes.substr(0, start + length);
}

std::string Quote(std::string_view bytes) {
  const bool cut = bytes.size() > kMaxQuotedBytes;
  std::string shown = ToValidUtf8(cut ? DropCutCharacter(bytes.substr(0, kMaxQuotedBytes)) : bytes);
  std::ranges::replace_if(shown, absl::ascii_iscntrl, '?');
  return absl::StrCat("\"", shown, cut ? "...\"" : "\"");
}

std::optional<std::string> Closest(std::string_view word, std::span<const std::string> candidates) {
  if (word.size() > kMaxQuotedBytes) return std::nullopt;
  std::optional<std::string> closest;
  size_t least = std::max<size_t>(2, word.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    const size_t distance =
        EditDistance(absl::AsciiStrToLower(word), absl::AsciiStrToLower(candidate));
    if (distance < least) {
      least = distance;
      closest = candidate;
    }
  }
  return closest;
}

}  // namespace tollbox::text
