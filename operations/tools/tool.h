#pragma once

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

}  // namespace tollbox::operations
