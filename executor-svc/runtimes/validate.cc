#include "executor-svc/runtimes/validate.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <climits>

#include "common/rpc/time.h"
#include "executor-svc/guest/protocol.h"
#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

// The kernel's limit on one argument or variable, and 3/4 of its usual limit on them all.
constexpr size_t kMaxStringBytes = (128 << 10) - 1;
constexpr size_t kMaxTotalBytes = 3 << 19;
constexpr size_t kMaxPaths = 1024;

template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status ValidateString(std::string_view what, std::string_view text, size_t& total_bytes) {
  if (text.contains('\0')) return Refuse(what, " holds a NUL character. Remove it.");
  if (text.size() > kMaxStringBytes) {
    return Refuse(what, " is longer than ", kMaxStringBytes, " bytes. Send it as a file.");
  }
  total_bytes += text.size() + 1 + sizeof(char*);
  if (total_bytes <= kMaxTotalBytes) return absl::OkStatus();
  return Refuse("The command and its environment exceed ", kMaxTotalBytes,
                " bytes. Send large values as files.");
}

absl::Status ValidateStrings(const job::v1::Command& command) {
  if (!job::v1::Runtime_IsValid(command.runtime())) return Refuse("The runtime is unknown.");
  if (command.runtime() == job::v1::RUNTIME_UNSPECIFIED && !command.has_cell() &&
      (command.argv().empty() || command.argv(0).empty())) {
    return Refuse("The command is empty.");
  }
  size_t total_bytes = 0;
  for (const std::string& argument : command.argv()) {
    ABSL_RETURN_IF_ERROR(ValidateString("The command", argument, total_bytes));
  }
  for (const auto& [name, value] : command.environment()) {
    const std::string what = "The environment variable " + text::Quote(name);
    if (name.empty() || name.contains('=')) return Refuse(what, " needs a name with no \"=\".");
    ABSL_RETURN_IF_ERROR(ValidateString(what, absl::StrCat(name, "=", value), total_bytes));
  }
  return ValidateString("The working directory", command.working_directory(), total_bytes);
}

}  // namespace

absl::Status ValidateLimits(const job::v1::Limits& limits) {
  const auto milliseconds = [](const google::protobuf::Duration& duration) {
    return absl::ToInt64Milliseconds(rpc::FromProto(duration));
  };
  constexpr int64_t kDay = 24 * 3600 * 1000, kMebibyte = 1 << 20, kTebibyte = int64_t{1} << 40;
  const struct {
    const char* name;
    int64_t value, least, most;
  } ranges[] = {
      {"wall time in milliseconds", milliseconds(limits.wall_time()), 1, kDay},
      {"CPU time in milliseconds", milliseconds(limits.cpu_time()), 1, 1000 * kDay},
      {"bytes of memory", limits.memory_bytes(), 16 * kMebibyte, kTebibyte},
      {"processes", limits.processes(), 1, 32768},
      {"bytes of disk", limits.disk_bytes(), 1, kTebibyte},
      {"bytes of output", limits.output_bytes(), 1, kTebibyte},
      // These two keep an outcome within one gRPC message.
      {"bytes of kept output", limits.kept_output_bytes(), 0, 12 * kMebibyte},
      {"bytes of artifacts", limits.artifact_bytes(), 0, 32 * kMebibyte},
  };
  for (const auto& [name, value, least, most] : ranges) {
    if (value < least || value > most) {
      return Refuse("The limit on ", name, " must be from ", least, " to ", most, ".");
    }
  }
  return absl::OkStatus();
}

absl::Status ValidatePath(std::string_view path) {
  const auto holds_it = [&](std::string_view top) {
    return absl::StrCat(path, "/").starts_with(absl::StrCat(top, "/"));
  };
  if (path.starts_with('/') && std::ranges::none_of(guest::kFileFolders, holds_it)) {
    return Refuse("The path ", text::Quote(path), " must be in /workspace, /home/user or /tmp.");
  }
  for (const std::string_view part : absl::StrSplit(absl::StripPrefix(path, "/"), '/')) {
    if (part.empty() || part == "." || part == ".." || part.contains('\0')) {
      return Refuse("The path ", text::Quote(path), " must have no empty, \".\" or \"..\" part.");
    }
    if (part.size() > NAME_MAX || path.size() >= PATH_MAX) {
      return Refuse("The path ", text::Quote(path), " is too long.");
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateCommand(const job::v1::Command& command, const job::v1::Limits& limits) {
  ABSL_RETURN_IF_ERROR(ValidateLimits(limits));
  ABSL_RETURN_IF_ERROR(ValidateStrings(command));
  if (std::max<size_t>(command.files_size(), command.artifact_paths_size()) > kMaxPaths) {
    return Refuse("A job may have at most ", kMaxPaths, " files, and as many artifacts.");
  }
  for (const job::v1::File& file : command.files()) ABSL_RETURN_IF_ERROR(ValidatePath(file.path()));
  for (const std::string& path : command.artifact_paths()) ABSL_RETURN_IF_ERROR(ValidatePath(path));
  return absl::OkStatus();
}

}  // namespace tollbox::executor
