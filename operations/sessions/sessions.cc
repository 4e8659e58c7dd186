#include "operations/sessions/sessions.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <array>

namespace tollbox::operations {

std::span<const Operation* const> SessionOperations() {
  static const std::array all = {&SandboxExec(),  &SandboxStart(),     &SandboxExtend(),
                                 &SandboxStop(),  &SandboxWriteFile(), &SandboxReadFile(),
                                 &SandboxPause(), &SandboxResume(),    &SandboxSnapshot(),
                                 &SandboxPort(),  &SandboxCode(),      &SandboxInput()};
  return all;
}

std::optional<CountedPrice> CountIn(std::string_view price_class) {
  // More than anything that is sold, and too few to overflow a price.
  constexpr int64_t kMostUnits = 10'000;
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(price_class, absl::MaxSplits(':', 1));
  CountedPrice price{.unit = parts.first};
  const bool is_counted = (price.unit == kSessionPriceClass || price.unit == kSnapshotPriceClass) &&
                          absl::SimpleAtoi(parts.second, &price.count) && price.count >= 1 &&
                          price.count <= kMostUnits;
  return is_counted ? std::optional(price) : std::nullopt;
}

json::Value InSession(const Call& call, json::Value reply) {
  reply.Set("sessionId", call.session.id);
  if (!call.session.resumed.IsNull()) reply.Set("resumed", call.session.resumed);
  return reply;
}

std::string TimeText(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

}  // namespace tollbox::operations
