#pragma once

#include <vector>

#include "common/testing/support.h"
#include "libs/json/json.h"
#include "libs/policy/policy.h"

namespace tollbox::policy {

// A small catalog: the shells `exec` and `sandbox.run`, and `hash_generate`.
inline std::vector<Tool> TestTools() {
  const json::Value shell = test::Must(json::Parse(R"({"type": "object", "properties": {
      "command": {"type": "string"},
      "timeout_ms": {"type": "integer"},
      "env": {"type": "object", "additionalProperties": {"type": ["string", "number"]}},
      "files": {"type": "array", "items": {"properties": {"path": {"type": "string"}}}}}})"));
  const json::Value hash = test::Must(json::Parse(R"({"properties": {
      "input": {}, "algorithm": {"type": "string", "enum": ["sha256", "md5"]}}})"));
  const auto as_shell = [](const json::Value& arguments) {
    return arguments["command"].IsNull() ? json::Value() : arguments;
  };
  return {{"exec", shell}, {"sandbox.run", shell, "", true, as_shell}, {"hash_generate", hash}};
}

}  // namespace tollbox::policy
