#include "operations/catalog/usage.h"

#include "operations/catalog/catalog.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

using json::Array;
using json::Object;

constexpr std::string_view kExcerpts = R"({
  "exec": {"success": true, "exitCode": 0, "stdout": "42\n"},
  "tool_compute_sandbox": {"success": true, "result": 3},
  "sandbox.run": {"result": {"output": {"exitCode": 0, "stdoutBase64": "NDIK"}}},
  "browser": {"success": true, "text": "Hello", "result": "Hello"},
  "sandbox_start": {"image": "default"},
  "credits": {"credited": "1.00"}
})";

Object Requiring(const Object& properties) {
  Array names;
  for (const auto& [name, schema] : properties) names.emplace_back(name);
  return {{"type", "object"}, {"required", std::move(names)}, {"properties", properties}};
}

Usage OfTool(const Operation& tool) {
  const Object call = Requiring({{"name", Object{{"const", tool.name}}}, {"args", tool.schema}});
  return {&tool, "/exec/tool", Requiring({{"tool", call}}),
          Object{{"tool", Object{{"name", tool.name}, {"args", tool.example}}}},
          Object{{"tool", tool.name}, {"status", "completed"}}};
}

std::vector<Usage> Gather() {
  const json::Value excerpts = Literal(kExcerpts);
  std::vector<Usage> usages;
  for (const Operation* entry : Everything()) {
    if (entry->is_tool) usages.push_back(OfTool(*entry));
    if (entry->route.empty()) continue;
    usages.push_back({entry, entry->route, entry->schema, entry->example, excerpts[entry->name]});
  }
  return usages;
}

}  // namespace

const std::vector<Usage>& Usages() {
  static const std::vector<Usage>& usages = *new std::vector(Gather());
  return usages;
}

}  // namespace tollbox::operations
