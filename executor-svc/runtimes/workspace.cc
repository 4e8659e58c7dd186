#include "executor-svc/runtimes/workspace.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <cerrno>
#include <expected>
#include <map>
#include <set>

#include "executor-svc/stopwatch.h"
#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

using guest::Type;

constexpr absl::Duration kTimeout = absl::Seconds(10);

std::expected<std::string, std::string> GetFile(Channel& init, const std::string& path,
                                                size_t max_bytes, const Stopwatch& spent) {
  std::string content;
  for (;;) {
    const absl::StatusOr<guest::Frame> answer = init.Call(
        Type::kGet, guest::Pack({path, absl::StrCat(content.size())}), kTimeout - spent.Elapsed());
    if (!answer.ok()) return std::unexpected("the sandbox ended before it could be read");
    if (answer->type != Type::kDone) return std::unexpected(Reason(*answer));
    if (content.size() + answer->payload.size() > max_bytes) {
      return std::unexpected("it does not fit in the limit on artifacts");
    }
    content += answer->payload;
    if (answer->payload.size() < guest::kChunkBytes) return content;
  }
}

}  // namespace

std::string Reason(const guest::Frame& failure) {
  static const std::map<uint32_t, const char*> reasons = {
      {ENOENT, "it does not exist"},
      {ENOTDIR, "a part of its path is not a folder"},
      {EISDIR, "it is a folder"},
      {ELOOP, "its path goes through a symbolic link"},
      {ENODEV, "it is not a regular file"},
      {EACCES, "permission is denied"},
      {ENAMETOOLONG, "its path is too long"},
      {ENOSPC, "it does not fit in the disk limit"},
      {ENOMEM, "it does not fit in the memory limit"},
  };
  const auto found = reasons.find(guest::ParseNumber(failure.payload).value_or(0));
  return found != reasons.end() ? found->second : "the sandbox refused it";
}

absl::Status CannotWrite(std::string_view path, const guest::Frame& failure) {
  return absl::InvalidArgumentError(
      absl::StrCat("The file ", text::Quote(path), " cannot be written: ", Reason(failure), "."));
}

absl::Status CannotStartIn(std::string_view path, const guest::Frame& failure) {
  return absl::InvalidArgumentError(absl::StrCat(
      "The working directory ", text::Quote(path), " cannot be used: ", Reason(failure), ". Use ",
      guest::kWorkspace, ", or make the folder in the command."));
}

absl::Status PutFile(Channel& init, const job::v1::File& file) {
  const std::string_view content = file.content();
  size_t offset = 0;
  do {
    const std::string_view chunk = content.substr(offset, guest::kChunkBytes);
    ABSL_ASSIGN_OR_RETURN(
        const guest::Frame answer,
        init.Call(Type::kPut, guest::Pack({file.path(), absl::StrCat(offset), chunk}), kTimeout));
    if (answer.type != Type::kDone) return CannotWrite(file.path(), answer);
    offset += chunk.size();
  } while (offset < content.size());
  return absl::OkStatus();
}

absl::Status CheckWorkingDirectory(Channel& init, const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const guest::Frame answer, init.Call(Type::kCheckFolder, path, kTimeout));
  return answer.type == Type::kDone ? absl::OkStatus() : CannotStartIn(path, answer);
}

void CollectArtifacts(Channel& init, const job::v1::Command& command, size_t max_bytes,
                      job::v1::Outcome& outcome) {
  const Stopwatch spent;
  std::set<std::string_view> seen;
  for (const std::string& path : command.artifact_paths()) {
    if (!seen.insert(path).second) continue;
    std::expected<std::string, std::string> content = GetFile(init, path, max_bytes, spent);
    if (!content) {
      (*outcome.mutable_missing_artifacts())[path] = content.error();
      continue;
    }
    max_bytes -= content->size();
    job::v1::File& artifact = *outcome.add_artifacts();
    artifact.set_path(path);
    artifact.set_content(*std::move(content));
  }
}

}  // namespace tollbox::executor
