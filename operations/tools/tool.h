#pragma once

#include <absl/status/status.h>
#include <absl/strings/str_cat.h>

#include <string>
#include <string_view>

#include "operations/operation.h"

// What all tools share: their prices, their limits and the shape of their reply.
namespace tollbox::operations {

inline constexpr std::string_view kDryRunPriceClass = "tool_dry_run";

// An entry that hands its arguments to the executor's tool of the same name.
Operation Tool(std::string name, std::string description, std::string_view schema,
               std::string_view example);

job::v1::Job ToolJob(const json::Value& arguments, bool dry_run);

// Its parts start with the name of the argument that is wrong.
absl::Status Invalid(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace tollbox::operations
