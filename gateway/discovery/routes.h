#pragma once

#include "gateway/http/router.h"
#include "gateway/pipeline/pipeline.h"

// What the gateway says of itself. What the routes are given must outlive the router.
namespace tollbox::gateway::discovery {

// /openapi.json, /llms.txt, /catalog.json and /.well-known/x402.
void AddDocumentRoutes(http::Router& router, const Pipeline& pipeline, const Services& services);
// /health.json and /stats.
void AddStatusRoutes(http::Router& router, const Pipeline& pipeline, const Services& services);

}  // namespace tollbox::gateway::discovery
