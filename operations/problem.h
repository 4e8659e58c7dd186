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

// `detail` is made valid UTF-8. A 429 or a 503 gets `retry_after`.
Problem MakeProblem(int status, std::string_view code, std::string_view detail,
                    absl::Duration retry_after = absl::Seconds(1));

inline std::unexpected<Problem> Refuse(int status, std::string_view code, std::string_view detail) {
  return std::unexpected(MakeProblem(status, code, detail));
}

}  // namespace tollbox

// Passes a refusal on to the caller of a coroutine that gives an Answer.
#define CO_RETURN_IF_REFUSED(answer) \
  if (auto&& checked = (answer); !checked) co_return std::unexpected(std::move(checked.error()))
