#pragma once

#include <string_view>

#include "gateway/discovery/catalog.h"

namespace tollbox::gateway::discovery {

// Makes an entry of openapi/*.yaml into an OpenAPI operation. Null if it is not on offer.
json::Value CompleteOperation(std::string_view path, json::Value entry, const Catalog& catalog);

json::Value Reference(std::string_view kind, std::string_view name);
json::Value TextHeader(std::string_view description);

}  // namespace tollbox::gateway::discovery
