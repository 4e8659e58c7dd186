#pragma once

#include "gateway/http/router.h"
#include "gateway/pipeline/pipeline.h"

// The routes that give out keys. What they are given must outlive the router.
namespace tollbox::gateway::rest {

void AddAccountRoutes(http::Router& router, Pipeline& pipeline, const Services& services);

// Serves a private operation at its route. `issue_secrets` makes what is secret in each reply.
void AddPrivateJobRoute(http::Router& router, Pipeline& pipeline,
                        const operations::Operation& operation, IssueSecrets issue_secrets);

}  // namespace tollbox::gateway::rest
