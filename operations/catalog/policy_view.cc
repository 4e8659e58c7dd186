#include "operations/catalog/policy_view.h"

#include "libs/json/json.h"
#include "libs/text/text.h"
#include "operations/browser/browser.h"
#include "operations/catalog/catalog.h"
#include "operations/sandbox/arguments.h"
#include "operations/sandbox/as_run.h"
#include "operations/sandbox/run.h"
#include "operations/sandbox/workspace.h"
#include "operations/sessions/kinds.h"
#include "operations/sessions/sessions.h"

namespace tollbox::operations {
namespace {

// Anyone can type them, so no rule may rest on one.
constexpr std::string_view kLabels[] = {"agentId", "wallet_address"};

json::Value RunAsExec(const json::Value& run) {
  if (!run["command"].AsArray()) return nullptr;
  json::Value exec = json::Object{{"command", ShellLine(*run["command"].AsArray())},
                                  {"cwd", kWorkspace},
                                  {"timeout_ms", run["limits"]["wallTimeMs"]}};
  for (const char* name : {"image", "files", "artifactPaths"}) exec.Set(name, run[name]);
  if (run["stdinBase64"].AsString())
    exec.Set("stdin", text::ToValidUtf8(DecodeBase64("", run["stdinBase64"].Text()).value_or("")));
  return exec;
}

// The kinds that have no command run none themselves: each of an agent's is a call of its own.
json::Value SessionExecAsExec(const json::Value& arguments) { return arguments; }

// Each is an object, or null.
json::Value Overlaid(json::Value lower, const json::Value& upper) {
  if (lower.IsNull()) return upper;
  if (const json::Object* members = upper.AsObject()) {
    for (const auto& [name, value] : *members) lower.Set(name, value);
  }
  return lower;
}

// Told from its example, so that a new operation cannot be forgotten.
bool RunsCallersCode(const Operation& operation) {
  if (operation.is_tool || operation.is_free_form || operation.name == policy::kShell) return false;
  const job::v1::Job job =
      operation.Qualify({.arguments = operation.example}).value_or(job::v1::Job());
  return !job.command().argv().empty() || !job.command().code().empty();
}

policy::Tool ToolOf(const Operation& operation) {
  json::Value schema = operation.schema;
  json::Value properties =
      &operation == &SandboxExec() ? PropertiesOfAllKinds() : schema["properties"];
  for (const std::string_view label : kLabels) properties.Erase(label);
  schema.Set("properties", std::move(properties));
  policy::Tool tool{operation.name, std::move(schema), operation.follows,
                    RunsCallersCode(operation)};
  tool.is_free_form = operation.is_free_form;
  tool.takes_path = &operation == &SandboxReadFile() || &operation == &SandboxWriteFile();
  if (&operation == &SandboxExec()) tool.as_shell = SessionExecAsExec;
  if (operation.name == kSandboxRun) tool.as_shell = RunAsExec;
  return tool;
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
  arguments = AsRun(operation.schema, std::move(arguments), job);
  for (const auto& [name, value] : BrowserArgumentsOf(job)) arguments.Set(name, value);
  // A session's job says nothing of its image or its variables, nor how long it goes on in the
  // background.
  const bool is_command = operation.name == SandboxExec().name;
  if (!call.session.image.empty() &&
      (is_command || !operation.schema["properties"]["image"].IsNull())) {
    arguments.Set("image", call.session.image);
  }
  if (is_command) {
    if (json::Value env = Overlaid(call.session.environment, arguments["env"]); !env.IsNull()) {
      arguments.Set("env", std::move(env));
    }
    if (RunsInBackground(call))
      arguments.Set("timeout_ms", absl::ToInt64Milliseconds(BackgroundTime(call)));
  }
  return arguments;
}

}  // namespace tollbox::operations
