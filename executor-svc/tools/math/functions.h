#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string_view>

#include "executor-svc/tools/math/number.h"

namespace tollbox::executor::tools::math {

using Arguments = std::span<const Number>;
using Result = absl::StatusOr<Number>;

struct Function {
  std::string_view name;
  // A constant has no arguments.
  size_t least_arguments;
  size_t most_arguments;
  Result (*apply)(Arguments);
};

// In any case. An operator goes by its sign.
absl::StatusOr<const Function*> FindFunction(std::string_view name, bool constant);

}  // namespace tollbox::executor::tools::math
