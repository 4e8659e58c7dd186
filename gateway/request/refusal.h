#pragma once

#include <string_view>
#include <utility>

#include "operations/problem.h"

namespace tollbox::gateway {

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
  kConflict = 409,
  // What it needs has ended, and will not come back.
  kGone = 410,
  kTooLarge = 413,
  kRateLimited = 429,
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

using tollbox::MakeProblem;
using tollbox::Refuse;

inline Problem MakeProblem(ProblemKind kind, std::string_view code, std::string_view detail,
                           absl::Duration retry_after = absl::Seconds(1)) {
  return MakeProblem(std::to_underlying(kind), code, detail, retry_after);
}

inline std::unexpected<Problem> Refuse(ProblemKind kind, std::string_view code,
                                       std::string_view detail) {
  return std::unexpected(MakeProblem(kind, code, detail));
}

}  // namespace tollbox::gateway
