#pragma once

#include "gateway/http/router.h"

namespace tollbox::gateway::web {

// The page and its assets. They are the same for everyone, so they never need a key.
void AddRoutes(http::Router& router);

}  // namespace tollbox::gateway::web
