#include "operations/operation.h"

#include <absl/status/status_macros.h>

#include "operations/schema.h"

namespace tollbox::operations {

absl::StatusOr<job::v1::Job> Operation::Qualify(const Call& call) const {
  Call spelt = call;
  // A policy reads a tool's arguments from its job, so no spelling gets past a rule.
  if (is_tool) spelt.arguments = Respell(schema, call.arguments);
  ABSL_RETURN_IF_ERROR(CheckSchema(schema, spelt.arguments));
  if (name == kBrowser || spelt.arguments["image"] == kBrowser) {
    spelt.ceilings.memory_bytes = call.ceilings.browser_memory_bytes;
    spelt.ceilings.processes = call.ceilings.browser_processes;
  }
  ABSL_ASSIGN_OR_RETURN(job::v1::Job job, plan(spelt));
  job.set_operation(name);
  return job;
}

json::Value Operation::Redact(json::Value arguments) const {
  for (const std::string& argument : secret_arguments) {
    const json::Object* secrets = arguments[argument].AsObject();
    if (secrets == nullptr) continue;
    json::Object redacted;
    for (const auto& [key, value] : *secrets) redacted.emplace_back(key, "[redacted]");
    arguments.Set(argument, std::move(redacted));
  }
  // A model that has a session's token sends it to tools that take none, too.
  for (const std::string_view name : {"session_token", "sessionToken"}) {
    if (!arguments[name].IsNull()) arguments.Set(name, "[redacted]");
  }
  return arguments;
}

}  // namespace tollbox::operations
