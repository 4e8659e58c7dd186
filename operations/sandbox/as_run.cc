#include "operations/sandbox/as_run.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/util/time_util.h>

#include <filesystem>

#include "operations/sandbox/run_limits.h"
#include "operations/sandbox/workspace.h"

namespace tollbox::operations {
namespace {

// Quoted only if a shell would split or expand it, so that the text reads as a person's would.
void AppendShellWord(std::string* line, const json::Value& word) {
  const std::string_view text = word.Text();
  const bool is_plain =
      !text.empty() && text.find_first_of(" \t\n\"'\\`$&|;<>(){}[]*?#~!") == std::string_view::npos;
  absl::StrAppend(line,
                  is_plain ? std::string(text)
                           : absl::StrCat("'", absl::StrReplaceAll(text, {{"'", R"('\'')"}}), "'"));
}

}  // namespace

std::string ShellLine(const json::Array& words) {
  return absl::StrJoin(words, " ", AppendShellWord);
}

json::Value AsRun(const json::Value& schema, json::Value arguments, const job::v1::Job& job) {
  if (!job.has_command()) return arguments;
  const auto set = [&](std::string_view name, json::Value value) {
    if (!schema["properties"][name].IsNull()) arguments.Set(name, std::move(value));
  };
  const job::v1::Command& command = job.command();
  std::string folder = std::filesystem::path(command.working_directory()).lexically_normal();
  if (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
  set("cwd", folder.empty() ? std::string(kWorkspace) : folder);
  set("image", command.image().empty() ? "default" : command.image());
  set("limits", CompleteRunLimits(arguments["limits"]));
  set("timeout_ms", google::protobuf::util::TimeUtil::DurationToMilliseconds(
                        command.has_cell() ? command.cell().timeout() : job.limits().wall_time()));
  return arguments;
}

}  // namespace tollbox::operations
