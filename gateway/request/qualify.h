#pragma once

#include <string_view>

#include "gateway/request/request.h"
#include "operations/problem.h"

namespace tollbox::gateway {

// Parses a request's JSON. `what` names it in a refusal, such as "The body".
Answer<json::Value> ParseRequest(std::string_view text, std::string_view what);

// Turns the catalog's refusal of a name into the caller's.
Answer<const operations::Operation*> Resolve(absl::StatusOr<const operations::Operation*> found);

// A warning for each argument that the operation has no use for. A tool gives its own.
std::vector<std::string> IgnoredArguments(const operations::Operation& operation,
                                          json::Value arguments);

// Puts the limits that a caller's key has in place of the gateway's.
void ApplyGrant(const job::v1::Limits& granted, operations::Ceilings& ceilings);

// Fills in the request's job from its operation and call. `prefix` is where the arguments stand in
// what the client sent, such as "tool.args.".
Answer<> Qualify(Request& request, std::string_view prefix = "");

}  // namespace tollbox::gateway
