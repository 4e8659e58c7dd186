#include "operations/sandbox/as_run.h"

#include <google/protobuf/util/time_util.h>

#include <filesystem>

#include "operations/sandbox/run_limits.h"

namespace tollbox::operations {

json::Value AsRun(const json::Value& schema, json::Value arguments, const job::v1::Job& job) {
  if (!job.has_command()) return arguments;
  const auto set = [&](std::string_view name, json::Value value) {
    if (!schema["properties"][name].IsNull()) arguments.Set(name, std::move(value));
  };
  const job::v1::Command& command = job.command();
  std::string folder = std::filesystem::path(command.working_directory()).lexically_normal();
  if (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
  set("cwd", folder);
  set("image", command.image().empty() ? "default" : command.image());
  set("limits", CompleteRunLimits(arguments["limits"]));
  set("timeout_ms", google::protobuf::util::TimeUtil::DurationToMilliseconds(
                        command.has_cell() ? command.cell().timeout() : job.limits().wall_time()));
  return arguments;
}

}  // namespace tollbox::operations
