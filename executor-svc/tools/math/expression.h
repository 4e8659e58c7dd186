#pragma once

#include <absl/status/statusor.h>

#include <string_view>
#include <vector>

namespace tollbox::executor::tools::math {

// One step of a stack machine. An operator is a call of the function that bears its sign.
struct Step {
  enum class Kind { kLiteral, kName, kCall };
  Kind kind;
  // A part of the expression, or a constant.
  std::string_view text;
  size_t arguments = 0;
};

// Gives steps that leave exactly one value on the stack. From the loosest to the tightest:
//   + -    * / %    a sign    ^ (from the right)    !
// InvalidArgument names the column.
absl::StatusOr<std::vector<Step>> ParseExpression(std::string_view text);

}  // namespace tollbox::executor::tools::math
