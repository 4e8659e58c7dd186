#pragma once

#include "gateway/discovery/catalog.h"

namespace tollbox::gateway::discovery {

// The OpenAPI 3.1 document: what openapi/*.yaml says, completed from the catalog.
// openapi/base.yaml explains which parts come from where.
json::Value OpenApi(const Catalog& catalog);

}  // namespace tollbox::gateway::discovery
