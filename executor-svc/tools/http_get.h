#pragma once

#include "executor-svc/egress/fetch.h"
#include "executor-svc/tools/pure.h"

namespace tollbox::executor::tools {

// Judges the URL without resolving its host. InvalidArgument: it could never be fetched.
absl::Status CheckHttpGet(const json::Value& arguments, const egress::Guard& guard);

// Blocks. As for the pure tools, InvalidArgument says why it could not do its work.
Output HttpGet(const json::Value& arguments, const egress::FetchRules& rules,
               const egress::Patience& patience);

}  // namespace tollbox::executor::tools
