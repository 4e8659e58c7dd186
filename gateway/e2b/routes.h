#pragma once

#include "gateway/e2b/backend.h"
#include "gateway/http/router.h"

namespace tollbox::gateway::e2b {

// All of the door's routes. Add them first, since GET /snapshots is also one of our own.
void AddRoutes(http::Router& router, const Backend& backend);

// Those that take the API key.
void AddLifecycleRoutes(http::Router& router, const Backend& backend);
void AddSnapshotRoutes(http::Router& router, const Backend& backend);
// Those that take a sandbox's token.
void AddProcessRoutes(http::Router& router, const Backend& backend);
void AddFileRoutes(http::Router& router, const Backend& backend);
void AddWatchRoutes(http::Router& router, const Backend& backend);
void AddInterpreterRoutes(http::Router& router, const Backend& backend);

}  // namespace tollbox::gateway::e2b
