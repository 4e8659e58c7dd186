#pragma once

#include "gateway/http/router.h"
#include "gateway/pipeline/pipeline.h"
#include "gateway/sessions/sessions.h"

// The REST door. What the routes are given must outlive the router.
namespace tollbox::gateway::rest {

void AddJobRoutes(http::Router& router, Pipeline& pipeline);
void AddLogRoutes(http::Router& router, const Pipeline& pipeline);
// Probes, images and approvals.
void AddStatusRoutes(http::Router& router, const Pipeline& pipeline, const Services& services);
void AddAccountRoutes(http::Router& router, Pipeline& pipeline, const Services& services);

// Serves a private operation at its route. `issue_secrets` makes what is secret in each reply.
void AddPrivateJobRoute(http::Router& router, Pipeline& pipeline,
                        const operations::Operation& operation, IssueSecrets issue_secrets);

void AddSessionRoutes(http::Router& router, Pipeline& pipeline, Sessions& sessions);
void AddFileRoutes(http::Router& router, const Pipeline& pipeline, Sessions& sessions);
void AddSnapshotRoutes(http::Router& router, const Pipeline& pipeline, Sessions& sessions);

}  // namespace tollbox::gateway::rest
