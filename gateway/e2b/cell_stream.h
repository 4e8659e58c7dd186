#pragma once

#include <memory>
#include <string>

#include "gateway/e2b/sandbox.h"

namespace tollbox::gateway::e2b {

// The feed of a cell that has started, as one JSON object on each line: its output as it comes,
// and then its results and its error. If the client hangs up, the cell is interrupted.
http::Response StreamCell(Sandbox sandbox, std::string job_id, std::shared_ptr<Feed> feed);

}  // namespace tollbox::gateway::e2b
