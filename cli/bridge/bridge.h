#pragma once

#include <iosfwd>

#include "cli/bridge/shared_folder.h"
#include "cli/bridge/upstream.h"

namespace tollbox::cli {

// Serves MCP's stdio transport, one message a line, by passing each request on to the gateway.
// Several may be under way at once. Returns when the input has ended and all are answered.
// `shared` may be null.
void ServeBridge(std::istream& in, std::ostream& out, Upstream& upstream,
                 const SharedFolder* shared);

}  // namespace tollbox::cli
