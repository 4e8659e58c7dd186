#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include <cstddef>

#include "executor-svc/telemetry/stopwatch.h"
#include "libs/json/value.h"
#include "operations/tools/tools.h"

// The tools whose output depends on their arguments alone. Each takes arguments that its entry in
// operations/tools has qualified, and has a bounded cost.
// InvalidArgument: it could not do its work, for a reason fit to show the caller.

namespace re2 {
class RE2;
}  // namespace re2

namespace tollbox::executor::tools {

using Output = absl::StatusOr<json::Value>;

#define TOLLBOX_SKIP(Name)
#define TOLLBOX_DECLARE(Name) Output Name(const json::Value& arguments);
TOLLBOX_TOOLS(TOLLBOX_DECLARE, TOLLBOX_SKIP)
#undef TOLLBOX_DECLARE

absl::Status Fail(const auto&... reason) {
  return absl::InvalidArgumentError(absl::StrCat(reason...));
}

// What one call of a tool may use. Going over is InvalidArgument, in words for the caller.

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
