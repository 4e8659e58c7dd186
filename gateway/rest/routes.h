#pragma once

#include "gateway/http/router.h"
#include "gateway/pipeline/pipeline.h"

// The REST door. What the routes are given must outlive the router.
namespace tollbox::gateway::rest {

void AddJobRoutes(http::Router& router, Pipeline& pipeline);
void AddImageRoutes(http::Router& router, const Pipeline& pipeline);
void AddLogRoutes(http::Router& router, const Pipeline& pipeline);
void AddApprovalRoutes(http::Router& router, const Pipeline& pipeline, const Services& services);
void AddHealthRoutes(http::Router& router, const Services& services);

}  // namespace tollbox::gateway::rest
