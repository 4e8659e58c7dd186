#pragma once

#include <absl/status/statusor.h>

#include "libs/json/value.h"

namespace tollbox::executor::tools {

// {input, algorithm? = "sha256"} gives the digest of the input's UTF-8, in lower-case hex.
absl::StatusOr<json::Value> HashGenerate(const json::Value& arguments);

}  // namespace tollbox::executor::tools
