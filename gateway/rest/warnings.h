#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gateway/http/message.h"

// What a request held that its route has no use for is named in the reply.
namespace tollbox::gateway::rest {

// A sentence for each of the query's first few parameters that is not `known`.
std::vector<std::string> IgnoredInQuery(std::string_view query,
                                        const std::vector<std::string>& known);

// Adds to a JSON reply's `warnings`. Any other reply gets them in the header Tollbox-Warnings. Not
// for a job's reply, which its receipt covers.
void AddWarnings(const std::vector<std::string>& warnings, http::Response& response);

}  // namespace tollbox::gateway::rest
