#pragma once

#include "gateway/http/router.h"
#include "gateway/sessions/sessions.h"

namespace tollbox::gateway::rest {

// /sessions and all below it. What they are given must outlive the router.
void AddSessionRoutes(http::Router& router, const Pipeline& pipeline, Sessions& sessions);

}  // namespace tollbox::gateway::rest
