#pragma once

#include <absl/status/statusor.h>

#include "cli/bridge/shared_folder.h"
#include "cli/bridge/upstream.h"

// The bridge's own tools. They move a file between the shared folder and a session, so that its
// bytes never pass through the model.
namespace tollbox::cli {

// Those whose counterparts are among the gateway's tools.
json::Array ListTransfers(const SharedFolder& folder, const json::Array& gateway_tools);

bool IsTransfer(std::string_view tool);

// Gives the fields of the tool's result. REQUIRES: IsTransfer(tool).
absl::StatusOr<json::Value> Transfer(std::string_view tool, const json::Value& arguments,
                                     const SharedFolder& folder, Upstream& upstream);

}  // namespace tollbox::cli
