#include "cli/run/job.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <sys/stat.h>

#include <map>

#include "cli/framework/console.h"
#include "libs/text/text.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kInputFile[] = ".tollbox-stdin";

std::vector<std::string> InterpreterOf(const fs::path& script, std::string_view content) {
  const std::map<std::string, std::string> by_ending = {
      {".py", "python3"}, {".js", "node"}, {".mjs", "node"}, {".cjs", "node"},
      {".ts", "node"},    {".sh", "bash"}, {".bash", "bash"}};
  const auto known = by_ending.find(absl::AsciiStrToLower(script.extension().string()));
  if (known != by_ending.end()) return {known->second};
  if (!absl::ConsumePrefix(&content, "#!")) return {};
  std::vector<std::string> words = absl::StrSplit(content.substr(0, content.find('\n')),
                                                  absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
  // The sandbox keeps its programs in folders of its own.
  if (!words.empty()) words.front() = fs::path(words.front()).filename();
  return words;
}

json::Value File(std::string_view path, std::string_view content) {
  return json::Object{{"path", path}, {"contentBase64", absl::Base64Escape(content)}};
}

json::Array FilesOf(const Inputs& inputs) {
  json::Array files;
  for (const auto& [path, content] : inputs.files()) files.push_back(File(path, content));
  return files;
}

json::Value ForExec(const Job& job, json::Array& files) {
  json::Value body = json::Object{{"command", job.command}};
  if (const std::string& input = job.inputs.standard_input(); !input.empty()) {
    // Its `stdin` is text, and JSON spends six bytes on a control character.
    if (text::IsValidUtf8(input) && json::Write(input).size() < input.size() * 3 / 2 + 16) {
      body.Set("stdin", input);
    } else {
      files.push_back(File(kInputFile, input));
      body.Set("command",
               absl::StrCat("exec <", kInputFile, "; rm ", kInputFile, "; ", job.command));
    }
  }
  if (!job.environment.IsNull()) body.Set("env", job.environment);
  if (job.timeout) body.Set("timeout_ms", absl::ToInt64Milliseconds(*job.timeout));
  return body;
}

json::Value ForSandboxRun(const Job& job) {
  json::Value body = json::Object{{"command", json::Array{"bash", "-c", "--", job.command}}};
  if (const std::string& input = job.inputs.standard_input(); !input.empty()) {
    body.Set("stdinBase64", absl::Base64Escape(input));
  }
  if (job.timeout) {
    body.Set("limits", json::Object{{"wallTimeMs", absl::ToInt64Milliseconds(*job.timeout)}});
  }
  return body;
}

std::string StreamOf(const json::Value& result, const std::string& name) {
  std::string bytes(result[name].Text());
  if (const std::string* encoded = result[name + "Base64"].AsString()) {
    absl::Base64Unescape(*encoded, &bytes);
  }
  return bytes;
}

std::vector<std::string> RemarksOn(const json::Value& result) {
  std::vector<std::string> remarks;
  if (const std::string* limit = result["limitExceeded"].AsString()) {
    remarks.push_back(absl::StrCat("The job reached its limit on ", *limit, ".",
                                   *limit == "wall_time" ? " --timeout sets it." : ""));
  }
  if (result["truncated"].AsBool() == true) {
    remarks.emplace_back("The output was too long, and only its start is here.");
  }
  if (result["stdout"].Text().contains("\uFFFD")) {
    remarks.emplace_back("Output that is not UTF-8 was replaced; --artifact or --gvisor keeps it.");
  }
  if (const json::Object* missing = result["missingArtifacts"].AsObject()) {
    for (const auto& [path, reason] : *missing) {
      remarks.push_back(absl::StrCat("The artifact ", path, " was not returned: ", reason.Text()));
    }
  }
  return remarks;
}

}  // namespace

bool IsRedirected(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && (S_ISREG(status.st_mode) || S_ISFIFO(status.st_mode));
}

absl::StatusOr<json::Value> ReadEnvironment(const std::vector<std::string>& settings) {
  json::Value environment;
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    const std::string name = setting.substr(0, equals);
    const char* value =
        equals != std::string::npos ? setting.c_str() + equals + 1 : std::getenv(name.c_str());
    if (name.empty() || value == nullptr || !text::IsValidUtf8(name + value)) {
      return absl::InvalidArgumentError(
          absl::StrCat("--env ", text::Quote(name),
                       " must be NAME=VALUE, or the name of a variable that is set, in UTF-8"));
    }
    environment.Set(name, value);
  }
  return environment;
}

absl::StatusOr<std::optional<absl::Duration>> ReadDuration(std::string_view name,
                                                           const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  absl::Duration time;
  if (absl::ParseDuration(*text, &time) && time > absl::ZeroDuration() && time <= absl::Hours(24)) {
    return time;
  }
  return absl::InvalidArgumentError(
      absl::StrCat(name, " must be a time with its unit, such as 45s or 30m, up to 24h"));
}

absl::Status Job::SetScript(const std::string& path, const std::vector<std::string>& arguments) {
  const auto script = inputs.files().find(path);
  std::vector<std::string> words;
  if (script != inputs.files().end()) words = InterpreterOf(path, script->second);
  if (words.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot tell what runs ", path, ": end its name in .py, .js or .sh, start it ",
                     "with #!, or say `tollbox run --file ", ShellQuote(path), " -- COMMAND`"));
  }
  words.push_back(path.starts_with('-') ? "./" + path : path);
  words.insert(words.end(), arguments.begin(), arguments.end());
  SetCommand(words);
  return absl::OkStatus();
}

void Job::SetCommand(const std::vector<std::string>& words) {
  const auto quoted = [](std::string* line, const std::string& word) { *line += ShellQuote(word); };
  command = words.size() == 1 ? words.front() : absl::StrJoin(words, " ", quoted);
}

absl::StatusOr<Request> Job::ToRequest() const {
  if (!text::IsValidUtf8(command)) {
    return absl::InvalidArgumentError("the command and its arguments must be UTF-8 text");
  }
  if (gvisor && !environment.IsNull()) {
    return absl::InvalidArgumentError("--gvisor takes no --env; send the values in a --file");
  }
  json::Array files = FilesOf(inputs);
  json::Value body = gvisor ? ForSandboxRun(*this) : ForExec(*this, files);
  if (!files.empty()) body.Set("files", std::move(files));
  if (!artifact_paths.empty()) {
    body.Set("artifactPaths", json::Array(artifact_paths.begin(), artifact_paths.end()));
  }
  if (image) body.Set("image", *image);
  body.Set("agentId", "tollbox-cli");
  return Request{.method = "POST",
                 .route = gvisor ? "/v1/sandbox/execute" : "/exec",
                 .body = json::Write(body),
                 .run_time = timeout.value_or(absl::ZeroDuration())};
}

absl::StatusOr<Outcome> Outcome::Read(const json::Value& reply) {
  const json::Value& result = reply["result"].IsNull() ? reply : reply["result"]["output"];
  const int64_t exit_code = result["exitCode"].AsInteger().value_or(-1);
  if (exit_code < 0 || exit_code > 255) {
    return absl::DataLossError("the reply has no exit code; is that URL a Tollbox gateway?");
  }
  const json::Array* artifacts = result["artifacts"].AsArray();
  return Outcome{.exit_code = static_cast<int>(exit_code),
                 .output = StreamOf(result, "stdout"),
                 .errors = StreamOf(result, "stderr"),
                 .remarks = RemarksOn(result),
                 .artifacts = artifacts != nullptr ? *artifacts : json::Array()};
}

}  // namespace tollbox::cli
