#pragma once

#include <string>

#include "gateway/discovery/catalog.h"

namespace tollbox::gateway::discovery {

// /llms.txt: all that a model needs in order to call this server, in Markdown.
std::string LlmsText(const Catalog& catalog);

}  // namespace tollbox::gateway::discovery
