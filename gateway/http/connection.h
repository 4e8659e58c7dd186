#pragma once

#include <memory>
#include <string>

#include "gateway/http/framing.h"

namespace tollbox::gateway::http {

// Answers requests from `peer` until it leaves, stalls or breaks the protocol.
Task<> ServeConnection(ServerState& state, std::shared_ptr<ClientSocket> socket, std::string peer);

}  // namespace tollbox::gateway::http
