#include "operations/problem.h"

#include "libs/text/text.h"

namespace tollbox {

Problem MakeProblem(int status, std::string_view code, std::string_view detail,
                    absl::Duration retry_after) {
  Problem problem;
  problem.set_status(status);
  problem.set_code(code);
  problem.set_detail(text::ToValidUtf8(detail));
  if (status == 429 || status == 503) {
    problem.mutable_retry_after()->set_seconds(
        absl::ToInt64Seconds(absl::Ceil(retry_after, absl::Seconds(1))));
  }
  return problem;
}

}  // namespace tollbox
