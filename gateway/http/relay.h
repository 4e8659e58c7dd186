#pragma once

#include <string>

#include "gateway/http/framing.h"
#include "gateway/http/upstream.h"

namespace tollbox::gateway::http {

// Passes one request to its upstream, and the response back, as they come. After a WebSocket's
// handshake it passes bytes both ways. Returns whether the connection is fit for another request.
// Call it in the I/O thread.
Task<bool> RelayRequest(ServerState& state, Framing& framing, const Upstreams& upstreams,
                        Framing::Head head, std::string peer);

}  // namespace tollbox::gateway::http
