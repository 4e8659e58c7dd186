#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include "libs/json/value.h"

// The tools whose output depends on their arguments alone. Each takes arguments that its entry in
// operations/tools has qualified, and has a bounded cost.
// InvalidArgument: it could not do its work, for a reason fit to show the caller.
namespace tollbox::executor::tools {

using Output = absl::StatusOr<json::Value>;

Output DataFilter(const json::Value& arguments);
Output HashGenerate(const json::Value& arguments);
Output JsonParse(const json::Value& arguments);
Output MathCompute(const json::Value& arguments);
Output MockApiCall(const json::Value& arguments);
Output RegexMatch(const json::Value& arguments);
Output StringTransform(const json::Value& arguments);
Output TimestampParse(const json::Value& arguments);

absl::Status Fail(const auto&... reason) {
  return absl::InvalidArgumentError(absl::StrCat(reason...));
}

}  // namespace tollbox::executor::tools
