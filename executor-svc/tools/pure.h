#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include "libs/json/value.h"
#include "operations/tools/tools.h"

// The tools whose output depends on their arguments alone. Each takes arguments that its entry in
// operations/tools has qualified, and has a bounded cost.
// InvalidArgument: it could not do its work, for a reason fit to show the caller.
namespace tollbox::executor::tools {

using Output = absl::StatusOr<json::Value>;

#define TOLLBOX_SKIP(Name)
#define TOLLBOX_DECLARE(Name) Output Name(const json::Value& arguments);
TOLLBOX_TOOLS(TOLLBOX_DECLARE, TOLLBOX_SKIP)
#undef TOLLBOX_DECLARE

absl::Status Fail(const auto&... reason) {
  return absl::InvalidArgumentError(absl::StrCat(reason...));
}

}  // namespace tollbox::executor::tools
