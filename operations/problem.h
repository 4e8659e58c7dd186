#pragma once

#include <absl/time/time.h>

#include <expected>
#include <string_view>

#include "tollbox/job/v1/job.pb.h"

namespace tollbox {

using Problem = job::v1::Problem;

// What was asked for, or the refusal to show the caller.
template <typename T = void>
using Answer = std::expected<T, Problem>;

// What kind of "no" a Problem is. Code behind the doors decides by this, and each door turns it
// into a status of its own protocol. The numbers are how a Problem carries it between services.
enum class ProblemKind {
  // The request can never work as it is written.
  kInvalid = 400,
  kUnauthenticated = 401,
  // It brought no payment, or one that was declined.
  kUnpaid = 402,
  kDenied = 403,
  kNotFound = 404,
  kWrongMethod = 405,
  kTooSlow = 408,
  kConflict = 409,
  // What it needs has ended, and will not come back.
  kGone = 410,
  kTooLarge = 413,
  kRateLimited = 429,
  kHeadersTooLarge = 431,
  // This server is not set up for it.
  kUnsupported = 501,
  // We cannot do it now. The same request may work later.
  kUnavailable = 503,
};

inline ProblemKind KindOf(const Problem& problem) {
  return static_cast<ProblemKind>(problem.status());
}

inline bool IsCallersFault(const Problem& problem) {
  return KindOf(problem) != ProblemKind::kUnavailable &&
         KindOf(problem) != ProblemKind::kUnsupported;
}

// `detail` is made valid UTF-8. kRateLimited and kUnavailable get `retry_after`.
Problem MakeProblem(ProblemKind kind, std::string_view code, std::string_view detail,
                    absl::Duration retry_after = absl::Seconds(1));

inline std::unexpected<Problem> Refuse(ProblemKind kind, std::string_view code,
                                       std::string_view detail) {
  return std::unexpected(MakeProblem(kind, code, detail));
}

}  // namespace tollbox

// Passes a refusal on to the caller of a coroutine that gives an Answer.
#define CO_RETURN_IF_REFUSED(answer) \
  if (auto&& checked = (answer); !checked) co_return std::unexpected(std::move(checked.error()))
