#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "operations/operation.h"

namespace tollbox::operations {

std::span<const Operation> All();
std::vector<std::string> Names();

// Tool names that other services know and that are always refused here.
std::vector<std::string> BlockedNames();

// PermissionDenied: the name is blocked. NotFound: it is not known. Both say what to use instead.
absl::StatusOr<const Operation*> Find(std::string_view name);
// The same, among the tools alone.
absl::StatusOr<const Operation*> FindTool(std::string_view name);

// All(), and those that doors serve in a way of their own: credit, and all to do with sessions.
std::span<const Operation* const> Everything();
// As Find, among those.
absl::StatusOr<const Operation*> FindAny(std::string_view name);

}  // namespace tollbox::operations
