#pragma once

#include <span>

#include "libs/policy/policy.h"
#include "operations/operation.h"

// The catalog and its calls, as a policy sees them.
namespace tollbox::operations {

std::span<const policy::Tool> PolicyTools();

// A qualified call's arguments as its job will use them, so that no rule is passed by leaving an
// argument to its default, by spelling it another way, or by coming through another door.
json::Value PolicyArguments(const Operation& operation, const Call& call, const job::v1::Job& job);

}  // namespace tollbox::operations
