#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <cstddef>
#include <string_view>

#include "executor-svc/telemetry/stopwatch.h"

namespace re2 {
class RE2;
}  // namespace re2

// What one call of a tool may use. Going over is InvalidArgument, in words for the caller.
namespace tollbox::executor::tools {

inline constexpr size_t kMaxOutputBytes = 4 << 20;

absl::Status CheckOutputSize(size_t bytes);

// A search is linear, but at worst takes a step for each byte and each part of the pattern, and
// nothing can interrupt it. This refuses one that could be slow.
absl::Status CheckSearchCost(const re2::RE2& pattern, size_t text_bytes);

// Counts this thread's own processor time, so that a busy machine fails nobody's call.
class CpuBudget {
 public:
  CpuBudget();

  // Cheap enough for an inner loop. Once it has failed, it always does.
  absl::Status Check();

 private:
  const absl::Duration start_;
  const Stopwatch wall_;
  bool spent_ = false;
};

}  // namespace tollbox::executor::tools
