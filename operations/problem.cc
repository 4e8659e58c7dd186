#include "operations/problem.h"

#include <utility>

#include "libs/text/text.h"

namespace tollbox {

Problem MakeProblem(ProblemKind kind, std::string_view code, std::string_view detail,
                    absl::Duration retry_after) {
  Problem problem;
  problem.set_status(std::to_underlying(kind));
  problem.set_code(code);
  problem.set_detail(text::ToValidUtf8(detail));
  if (kind == ProblemKind::kRateLimited || kind == ProblemKind::kUnavailable) {
    problem.mutable_retry_after()->set_seconds(
        absl::ToInt64Seconds(absl::Ceil(retry_after, absl::Seconds(1))));
  }
  return problem;
}

}  // namespace tollbox
