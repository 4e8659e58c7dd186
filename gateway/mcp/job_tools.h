#pragma once

#include <vector>

#include "gateway/mcp/tool.h"
#include "gateway/pipeline/pipeline.h"

namespace tollbox::gateway::mcp {

// One tool for each operation in the catalog. `pipeline` must outlive them.
std::vector<Tool> JobTools(Pipeline& pipeline);

// What the caller's grant makes of the gateway's.
operations::Ceilings CeilingsOf(const operations::Operation& operation, const Terms& terms);
// Such as "30 s, or up to 60 s with timeout_ms; 512 MiB of memory".
std::string LimitsOf(const operations::Operation& operation, const Terms& terms);

}  // namespace tollbox::gateway::mcp
