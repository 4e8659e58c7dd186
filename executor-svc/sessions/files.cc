#include "executor-svc/sessions/files.h"

#include <absl/strings/str_cat.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "executor-svc/runtimes/validate.h"
#include "executor-svc/runtimes/workspace.h"
#include "libs/text/text.h"
#include "operations/sessions/sessions.h"

namespace tollbox::executor::session_files {
namespace {

using guest::Frame;
using guest::Type;
using sandbox::v1::Entry;

constexpr auto kMaxBytes = static_cast<int64_t>(operations::kMaxSessionFileBytes);
// The init counts offsets in 32 bits.
constexpr int64_t kMaxOffset = UINT32_MAX - kMaxBytes - guest::kChunkBytes;

absl::Status CannotRead(std::string_view path, const Frame& failure) {
  const uint32_t error = guest::ParseNumber(failure.payload).value_or(0);
  return {error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
          absl::StrCat("The file ", text::Quote(path), " cannot be read: ", Reason(failure), ".")};
}

Entry ToProto(const guest::Entry& found) {
  Entry entry;
  entry.set_name(text::ToValidUtf8(found.name));
  entry.set_size(static_cast<int64_t>(std::min<uint64_t>(found.size, INT64_MAX)));
  if (S_ISREG(found.type)) entry.set_type(sandbox::v1::ENTRY_TYPE_FILE);
  if (S_ISDIR(found.type)) entry.set_type(sandbox::v1::ENTRY_TYPE_FOLDER);
  if (S_ISLNK(found.type)) entry.set_type(sandbox::v1::ENTRY_TYPE_LINK);
  return entry;
}

}  // namespace

Task<absl::StatusOr<sandbox::v1::ReadFileResponse>> List(Session& session,
                                                         const std::string& path) {
  if (!path.empty()) {
    CO_RETURN_IF_ERROR(ValidatePath(path));
  }
  CO_ASSIGN_OR_RETURN(const Frame answer, co_await session.Ask(Type::kList, path));
  const std::optional<guest::Listing> listing = guest::Listing::Decode(answer.payload);
  if (answer.type != Type::kDone || !listing) co_return CannotRead(path, answer);
  sandbox::v1::ReadFileResponse response;
  *response.mutable_entry() = ToProto(listing->entry);
  response.mutable_entry()->set_name(path.substr(path.rfind('/') + 1));
  for (const guest::Entry& child : listing->children | std::views::take(guest::kMaxListed)) {
    *response.add_children() = ToProto(child);
  }
  response.set_truncated(listing->children.size() > guest::kMaxListed);
  co_return response;
}

Task<absl::StatusOr<std::string>> ReadAt(Session& session, const std::string& path, int64_t offset,
                                         int64_t length) {
  if (offset > kMaxOffset) co_return absl::InvalidArgumentError("offset must be at most 4 GB.");
  std::string content;
  while (std::ssize(content) < length) {
    const std::string next = absl::StrCat(offset + std::ssize(content));
    CO_ASSIGN_OR_RETURN(const Frame answer,
                        co_await session.Ask(Type::kGet, guest::Pack({path, next})));
    if (answer.type != Type::kDone) co_return CannotRead(path, answer);
    content.append(answer.payload, 0, length - std::ssize(content));
    if (answer.payload.size() < guest::kChunkBytes) break;
  }
  co_return content;
}

Task<absl::Status> WriteAt(Session& session, const std::string& path, int64_t offset,
                           std::string_view bytes) {
  CO_RETURN_IF_ERROR(ValidatePath(path));
  if (offset > kMaxOffset) co_return absl::OutOfRangeError("A file must be less than 4 GB.");
  do {
    const std::string_view chunk = bytes.substr(0, guest::kChunkBytes);
    CO_ASSIGN_OR_RETURN(
        const Frame answer,
        co_await session.Ask(Type::kPut, guest::Pack({path, absl::StrCat(offset), chunk})));
    if (answer.type != Type::kDone) co_return CannotWrite(path, answer);
    bytes.remove_prefix(chunk.size());
    offset += std::ssize(chunk);
  } while (!bytes.empty());
  co_return absl::OkStatus();
}

Task<absl::Status> Prepare(Session& session, const job::v1::Command& command) {
  for (const job::v1::File& file : command.files()) {
    CO_RETURN_IF_ERROR(co_await WriteAt(session, file.path(), 0, file.content()));
  }
  const std::string& folder = command.working_directory();
  CO_ASSIGN_OR_RETURN(const Frame answer, co_await session.Ask(Type::kCheckFolder, folder));
  co_return answer.type == Type::kDone ? absl::OkStatus() : CannotStartIn(folder, answer);
}

Task<> CollectArtifacts(Session& session, const job::v1::Job& job, job::v1::Outcome& outcome) {
  int64_t room = job.limits().artifact_bytes();
  for (const std::string& path : job.command().artifact_paths()) {
    absl::StatusOr<std::string> content = co_await ReadAt(session, path, 0, room + 1);
    if (!content.ok() || std::ssize(*content) > room) {
      (*outcome.mutable_missing_artifacts())[path] =
          content.ok() ? "it does not fit in the limit on artifacts" : content.status().message();
      continue;
    }
    room -= std::ssize(*content);
    job::v1::File& artifact = *outcome.add_artifacts();
    artifact.set_path(path);
    artifact.set_content(*std::move(content));
  }
}

}  // namespace tollbox::executor::session_files
