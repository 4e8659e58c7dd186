#pragma once

#include <memory>
#include <string>

#include "gateway/http/site.h"

namespace tollbox::gateway::http {

// Answers requests from `peer` until it leaves, stalls or breaks the protocol.
Task<> ServeConnection(Site& site, std::shared_ptr<Wire> wire, std::string peer);

}  // namespace tollbox::gateway::http
