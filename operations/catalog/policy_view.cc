#include "operations/catalog/policy_view.h"

#include "libs/json/json.h"
#include "operations/catalog/catalog.h"
#include "operations/sandbox/as_run.h"
#include "operations/sessions/kinds.h"
#include "operations/sessions/sessions.h"

namespace tollbox::operations {
namespace {

// Anyone can type them, so no rule may rest on one.
constexpr std::string_view kLabels[] = {"agentId", "wallet_address"};

policy::Tool ToolOf(const Operation& operation) {
  json::Value schema = operation.schema;
  json::Value properties =
      &operation == &SandboxExec() ? PropertiesOfAllKinds() : schema["properties"];
  const bool is_shell = !operation.is_tool && !properties["command"].IsNull();
  for (const std::string_view label : kLabels) properties.Erase(label);
  schema.Set("properties", std::move(properties));
  return {operation.name, std::move(schema), is_shell, operation.follows};
}

}  // namespace

std::span<const policy::Tool> PolicyTools() {
  static const std::vector<policy::Tool>& tools = *new auto([] {
    std::vector<policy::Tool> all;
    for (const Operation* operation : Everything()) all.push_back(ToolOf(*operation));
    return all;
  }());
  return tools;
}

json::Value PolicyArguments(const Operation& operation, const Call& call, const job::v1::Job& job) {
  json::Value arguments = call.arguments;
  for (const std::string_view label : kLabels) arguments.Erase(label);
  const json::Object* properties = operation.schema["properties"].AsObject();
  if (properties == nullptr) return arguments;
  const json::Value planned = json::Parse(job.tool().arguments_json()).value_or(json::Value());
  for (const auto& [name, schema] : *properties) {
    if (arguments[name].IsNull() && !schema["default"].IsNull()) {
      arguments.Set(name, schema["default"]);
    }
    if (arguments[name].AsString() && planned[name].AsString()) arguments.Set(name, planned[name]);
  }
  return AsRun(operation.schema, std::move(arguments), job);
}

}  // namespace tollbox::operations
