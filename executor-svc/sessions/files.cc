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

// All of the response but a file's content.
Task<absl::StatusOr<sandbox::v1::ReadFileResponse>> List(Session& session,
                                                         const std::string& path) {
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

Task<absl::StatusOr<std::string>> Get(Session& session, const std::string& path, int64_t offset,
                                      int64_t length) {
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

}  // namespace

Task<absl::StatusOr<int64_t>> Write(Session& session, const job::v1::File& file, bool append) {
  CO_RETURN_IF_ERROR(ValidatePath(file.path()));
  int64_t offset = 0;
  if (append) {
    const auto found = co_await List(session, file.path());
    if (found.ok()) offset = found->entry().size();
    if (!found.ok() && !absl::IsNotFound(found.status())) co_return found.status();
  }
  std::string_view rest = file.content();
  if (std::ssize(rest) > kMaxBytes || offset > kMaxOffset) {
    co_return absl::OutOfRangeError("Send at most 32 MiB at once, to a file of less than 4 GB.");
  }
  do {
    const std::string_view chunk = rest.substr(0, guest::kChunkBytes);
    CO_ASSIGN_OR_RETURN(
        const Frame answer,
        co_await session.Ask(Type::kPut, guest::Pack({file.path(), absl::StrCat(offset), chunk})));
    if (answer.type != Type::kDone) co_return CannotWrite(file.path(), answer);
    rest.remove_prefix(chunk.size());
    offset += std::ssize(chunk);
  } while (!rest.empty());
  co_return offset;
}

Task<absl::StatusOr<sandbox::v1::ReadFileResponse>> Read(
    Session& session, const sandbox::v1::ReadFileRequest& request, ReadBudget& budget) {
  if (!request.path().empty()) {
    CO_RETURN_IF_ERROR(ValidatePath(request.path()));
  }
  if (request.offset() < 0 || request.offset() > kMaxOffset || request.length() < 0) {
    co_return absl::InvalidArgumentError("offset and length must be from 0 to 4 GB.");
  }
  CO_ASSIGN_OR_RETURN(sandbox::v1::ReadFileResponse response,
                      co_await List(session, request.path()));
  if (response.entry().type() != sandbox::v1::ENTRY_TYPE_FILE) co_return response;

  const int64_t rest = response.entry().size() - request.offset();
  const int64_t length = request.length() == 0 ? rest : std::min(rest, request.length());
  if (length > kMaxBytes) {
    co_return absl::OutOfRangeError(absl::StrCat(
        "The file ", text::Quote(request.path()), " holds ", response.entry().size(),
        " bytes, and at most 32 MiB can be read at once. Read it in parts, by offset and length."));
  }
  if (length <= 0) co_return response;
  CO_RETURN_IF_ERROR(budget.Take(request.session_id(), length));
  absl::StatusOr<std::string> content =
      co_await Get(session, request.path(), request.offset(), length);
  budget.Give(request.session_id(), length);
  CO_ASSIGN_OR_RETURN(*response.mutable_content(), std::move(content));
  co_return response;
}

Task<absl::Status> Prepare(Session& session, const job::v1::Command& command) {
  for (const job::v1::File& file : command.files()) {
    CO_RETURN_IF_ERROR((co_await Write(session, file, /*append=*/false)).status());
  }
  const std::string& folder = command.working_directory();
  CO_ASSIGN_OR_RETURN(const Frame answer, co_await session.Ask(Type::kCheckFolder, folder));
  co_return answer.type == Type::kDone ? absl::OkStatus() : CannotStartIn(folder, answer);
}

Task<> CollectArtifacts(Session& session, const job::v1::Job& job, job::v1::Outcome& outcome) {
  int64_t room = job.limits().artifact_bytes();
  for (const std::string& path : job.command().artifact_paths()) {
    absl::StatusOr<std::string> content = co_await Get(session, path, 0, room + 1);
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
