#include "executor-svc/engine/files.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <expected>
#include <map>
#include <set>

#include "common/async/when.h"
#include "executor-svc/runtimes/validate.h"
#include "libs/crypto/crypto.h"
#include "libs/text/text.h"

namespace tollbox::executor::workspace {
namespace {

using guest::Frame;
using sandbox::v1::Entry;
using Requests = std::vector<Task<absl::StatusOr<Frame>>>;

constexpr auto kPieceBytes = static_cast<int64_t>(guest::kFilePieceBytes);
// So many pieces are under way at once, so that neither side waits for the other.
constexpr size_t kWindow = 4;
// The init counts offsets in 32 bits.
constexpr int64_t kMaxFileBytes = UINT32_MAX;

std::string Reason(const Frame& failure) {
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

absl::Status CannotRead(std::string_view path, const Frame& failure) {
  const uint32_t error = guest::ParseNumber(failure.payload).value_or(0);
  return {error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
          absl::StrCat("The file ", text::Quote(path), " cannot be read: ", Reason(failure), ".")};
}

absl::Status CannotWrite(std::string_view path, const Frame& failure) {
  return absl::InvalidArgumentError(
      absl::StrCat("The file ", text::Quote(path), " cannot be written: ", Reason(failure), "."));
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

// Gives the bytes, or the init's refusal.
Task<absl::StatusOr<std::expected<std::string, Frame>>> Get(Guest& guest, const std::string& path,
                                                            int64_t offset, int64_t length) {
  std::string content;
  // Most files end within their first piece.
  for (size_t window = 1; std::ssize(content) < length; window = kWindow) {
    Requests requests;
    for (int64_t at = std::ssize(content); at < length && requests.size() < window;
         at += kPieceBytes) {
      requests.push_back(guest.Ask(
          guest::Type::kGet, guest::Pack({path, absl::StrCat(offset + at),
                                          absl::StrCat(std::min(kPieceBytes, length - at))})));
    }
    for (absl::StatusOr<Frame>& answer : co_await WhenAll(std::move(requests))) {
      CO_RETURN_IF_ERROR(answer.status());
      if (answer->type != guest::Type::kDone) co_return std::unexpected(*std::move(answer));
      content.append(answer->payload, 0, length - std::ssize(content));
      if (std::ssize(answer->payload) < kPieceBytes) co_return content;
    }
  }
  co_return content;
}

// Writes to `target` what is meant for `path`. At offset zero, it makes or empties the file.
Task<absl::Status> Put(Guest& guest, const std::string& path, const std::string& target,
                       int64_t offset, std::string_view bytes) {
  CO_RETURN_IF_ERROR(ValidatePath(path));
  if (offset > kMaxFileBytes - std::ssize(bytes)) {
    co_return absl::OutOfRangeError("A file must be less than 4 GB.");
  }
  do {
    Requests requests;
    do {
      const std::string_view piece = bytes.substr(0, kPieceBytes);
      requests.push_back(
          guest.Ask(guest::Type::kPut, guest::Pack({target, absl::StrCat(offset), piece})));
      bytes.remove_prefix(piece.size());
      offset += std::ssize(piece);
    } while (!bytes.empty() && requests.size() < kWindow);
    for (const absl::StatusOr<Frame>& answer : co_await WhenAll(std::move(requests))) {
      CO_RETURN_IF_ERROR(answer.status());
      if (answer->type != guest::Type::kDone) co_return CannotWrite(path, *answer);
    }
  } while (!bytes.empty());
  co_return absl::OkStatus();
}

}  // namespace

Task<absl::StatusOr<sandbox::v1::ReadFileResponse>> List(Guest& guest, const std::string& path) {
  CO_RETURN_IF_ERROR(path.empty() ? absl::OkStatus() : ValidatePath(path));
  CO_ASSIGN_OR_RETURN(const Frame answer, co_await guest.Ask(guest::Type::kList, path));
  const std::optional<guest::Listing> listing = guest::Listing::Decode(answer.payload);
  if (answer.type != guest::Type::kDone || !listing) co_return CannotRead(path, answer);
  sandbox::v1::ReadFileResponse response;
  *response.mutable_entry() = ToProto(listing->entry);
  response.mutable_entry()->set_name(path.substr(path.rfind('/') + 1));
  for (const guest::Entry& child : listing->children | std::views::take(guest::kMaxListed)) {
    *response.add_children() = ToProto(child);
  }
  response.set_truncated(listing->children.size() > guest::kMaxListed);
  co_return response;
}

Task<absl::StatusOr<std::string>> ReadAt(Guest& guest, const std::string& path, int64_t offset,
                                         int64_t length) {
  CO_RETURN_IF_ERROR(ValidatePath(path));
  if (offset > kMaxFileBytes - length) {
    co_return absl::InvalidArgumentError("offset must be at most 4 GB.");
  }
  CO_ASSIGN_OR_RETURN(auto content, co_await Get(guest, path, offset, length));
  if (!content) co_return CannotRead(path, content.error());
  co_return *std::move(content);
}

Upload::Upload(std::string path)
    : path_(std::move(path)),
      staged_(".upload-" + absl::BytesToHexString(crypto::RandomBytes(8))) {}

Task<absl::Status> Upload::Write(Guest& guest, int64_t offset, std::string_view bytes) const {
  return Put(guest, path_, staged_, offset, bytes);
}

Task<absl::StatusOr<int64_t>> Upload::Commit(Guest& guest, bool append) const {
  const guest::Type how = append ? guest::Type::kAppend : guest::Type::kReplace;
  CO_ASSIGN_OR_RETURN(const Frame answer, co_await guest.Ask(how, guest::Pack({path_, staged_})));
  if (answer.type != guest::Type::kDone) co_return CannotWrite(path_, answer);
  co_return guest::ParseNumber(answer.payload).value_or(kMaxFileBytes);
}

Task<> Upload::Discard(Guest& guest) const {
  (co_await guest.Ask(guest::Type::kRemove, staged_)).IgnoreError();
}

Task<absl::Status> Prepare(Guest& guest, const job::v1::Command& command) {
  for (const job::v1::File& file : command.files()) {
    CO_RETURN_IF_ERROR(co_await Put(guest, file.path(), file.path(), 0, file.content()));
  }
  const std::string& folder = command.working_directory();
  CO_ASSIGN_OR_RETURN(const Frame answer, co_await guest.Ask(guest::Type::kCheckFolder, folder));
  if (answer.type == guest::Type::kDone) co_return absl::OkStatus();
  co_return absl::InvalidArgumentError(absl::StrCat(
      "The working directory ", text::Quote(folder), " cannot be used: ", Reason(answer), ". Use ",
      guest::kWorkspace, ", or make the folder in the command."));
}

Task<> CollectArtifacts(Guest& guest, const job::v1::Job& job, job::v1::Outcome& outcome) {
  int64_t room = job.limits().artifact_bytes();
  std::set<std::string_view> seen;
  for (const std::string& path : job.command().artifact_paths()) {
    if (!seen.insert(path).second) continue;
    auto content = co_await Get(guest, path, 0, room + 1);
    auto& missing = *outcome.mutable_missing_artifacts();
    if (!content.ok()) {
      missing[path] = absl::IsResourceExhausted(content.status())
                          ? content.status().message()
                          : "the sandbox ended before it could be read";
    } else if (!content->has_value()) {
      missing[path] = Reason(content->error());
    } else if (std::ssize(content->value()) > room) {
      missing[path] = "it does not fit in the limit on artifacts";
    } else {
      room -= std::ssize(content->value());
      job::v1::File& artifact = *outcome.add_artifacts();
      artifact.set_path(path);
      artifact.set_content(std::move(content->value()));
    }
  }
}

}  // namespace tollbox::executor::workspace
