#pragma once

#include "common/config/config.h"
#include "executor-svc/egress/fetch.h"

namespace tollbox::executor::egress {

// Reads `allow` and `ca_file`. Faults are noted in the section.
FetchRules ReadFetchRules(const config::Section& section);

}  // namespace tollbox::executor::egress
