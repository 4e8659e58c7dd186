#include "executor-svc/engine/files.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <climits>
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
// Of the year 9999, past which no Timestamp goes.
constexpr uint64_t kLastMillisecond = 253'402'300'799'999;

uint32_t ErrorIn(const Frame& failure) { return guest::ParseNumber(failure.payload).value_or(0); }

// `verb` is "read", "written", "moved" or "removed".
absl::Status Cannot(std::string_view verb, std::string_view path, const Frame& failure) {
  const bool is_absent = ErrorIn(failure) == ENOENT && verb != "written";
  return {is_absent ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
          absl::StrCat("The file ", text::Quote(path), " cannot be ", verb, ": ",
                       Reason(ErrorIn(failure)), ".")};
}

// For an upload, whose gateway tells a lack of room from other faults.
absl::Status CannotUpload(std::string_view path, const Frame& failure) {
  const absl::Status refusal = Cannot("written", path, failure);
  const bool is_full = ErrorIn(failure) == ENOSPC || ErrorIn(failure) == ENOMEM;
  return is_full ? absl::OutOfRangeError(refusal.message()) : refusal;
}

Task<absl::StatusOr<Frame>> Ask(Guest& guest, guest::Type type, const guest::FileRequest& request) {
  return guest.Ask(type, request.Encode());
}

Entry ToProto(const guest::Entry& found) {
  Entry entry;
  entry.set_name(text::ToValidUtf8(found.name));
  entry.set_size(static_cast<int64_t>(std::min<uint64_t>(found.size, INT64_MAX)));
  entry.set_mode(found.mode & 07777);
  const auto modified_ms = static_cast<int64_t>(std::min(found.modified_ms, kLastMillisecond));
  entry.mutable_modify_time()->set_seconds(modified_ms / 1000);
  entry.mutable_modify_time()->set_nanos(static_cast<int32_t>(modified_ms % 1000 * 1'000'000));
  entry.set_link_target(text::ToValidUtf8(found.link_target));
  if (S_ISREG(found.mode)) entry.set_type(sandbox::v1::ENTRY_TYPE_FILE);
  if (S_ISDIR(found.mode)) entry.set_type(sandbox::v1::ENTRY_TYPE_FOLDER);
  if (S_ISLNK(found.mode)) entry.set_type(sandbox::v1::ENTRY_TYPE_LINK);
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
      requests.push_back(
          Ask(guest, guest::Type::kGet,
              {.path = path,
               .offset = static_cast<uint64_t>(offset) + at,
               .length = static_cast<uint32_t>(std::min(kPieceBytes, length - at))}));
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

// At offset zero, it makes or empties the file.
Task<absl::Status> Put(Guest& guest, guest::FileRequest piece, std::string_view bytes) {
  CO_RETURN_IF_ERROR(ValidatePath(piece.path));
  const std::optional<uint32_t> mode = piece.mode;
  do {
    Requests requests;
    do {
      piece.bytes = bytes.substr(0, kPieceBytes);
      bytes.remove_prefix(piece.bytes.size());
      // Last, since it may forbid writing.
      piece.mode = bytes.empty() ? mode : std::nullopt;
      requests.push_back(Ask(guest, guest::Type::kPut, piece));
      piece.offset += piece.bytes.size();
    } while (!bytes.empty() && requests.size() < kWindow);
    for (const absl::StatusOr<Frame>& answer : co_await WhenAll(std::move(requests))) {
      CO_RETURN_IF_ERROR(answer.status());
      if (answer->type == guest::Type::kDone) continue;
      co_return piece.staged.empty() ? Cannot("written", piece.path, *answer)
                                     : CannotUpload(piece.path, *answer);
    }
  } while (!bytes.empty());
  co_return absl::OkStatus();
}

}  // namespace

std::string_view Reason(uint32_t error) {
  static const std::map<uint32_t, const char*> reasons = {
      {ENOENT, "it does not exist"},
      {ENOTDIR, "a part of its path is not a folder"},
      {EISDIR, "it is a folder"},
      {ELOOP,
       "a symbolic link in its path leads out of /workspace, /home/user and /tmp, or in a circle"},
      {ENODEV, "it is not a regular file"},
      {EACCES, "permission is denied"},
      {EBUSY, "only what it holds can go"},
      {ENOTEMPTY, "a folder that is not empty is in its way"},
      {ENAMETOOLONG, "a path is too long"},
      {ENOSPC, "it does not fit in the disk limit"},
      {ENOMEM, "it does not fit in the memory limit"},
      {EBADMSG, "the archive is malformed"},
  };
  const auto found = reasons.find(error);
  return found != reasons.end() ? found->second : "the sandbox refused it";
}

Task<absl::StatusOr<sandbox::v1::ReadFileResponse>> List(Guest& guest, const std::string& path,
                                                         std::string after) {
  CO_RETURN_IF_ERROR(path.empty() ? absl::OkStatus() : ValidatePath(path));
  CO_ASSIGN_OR_RETURN(
      const Frame answer,
      co_await Ask(guest, guest::Type::kList, {.path = path, .bytes = after.substr(0, PATH_MAX)}));
  const std::optional<guest::Listing> listing = guest::Listing::Decode(answer.payload);
  if (answer.type != guest::Type::kDone || !listing) co_return Cannot("read", path, answer);
  sandbox::v1::ReadFileResponse response;
  *response.mutable_entry() = ToProto(listing->entry);
  response.mutable_entry()->set_name(path.substr(path.rfind('/') + 1));
  for (const guest::Entry& child : listing->children | std::views::take(guest::kMaxListed)) {
    *response.add_children() = ToProto(child);
  }
  response.set_truncated(listing->children.size() > guest::kMaxListed);
  co_return response;
}

Task<absl::StatusOr<Entry>> Stat(Guest& guest, const std::string& path) {
  CO_RETURN_IF_ERROR(path.empty() ? absl::OkStatus() : ValidatePath(path));
  CO_ASSIGN_OR_RETURN(const Frame answer, co_await Ask(guest, guest::Type::kStat, {.path = path}));
  const std::optional<guest::Listing> listing = guest::Listing::Decode(answer.payload);
  if (answer.type != guest::Type::kDone || !listing) co_return Cannot("read", path, answer);
  Entry entry = ToProto(listing->entry);
  entry.set_name(path.substr(path.rfind('/') + 1));
  co_return entry;
}

Task<absl::StatusOr<bool>> MakeFolder(Guest& guest, const std::string& path) {
  CO_RETURN_IF_ERROR(path.empty() ? absl::OkStatus() : ValidatePath(path));
  CO_ASSIGN_OR_RETURN(const Frame answer,
                      co_await Ask(guest, guest::Type::kMakeFolder, {.path = path}));
  if (answer.type == guest::Type::kDone) co_return true;
  if (ErrorIn(answer) == EEXIST) co_return false;
  co_return Cannot("written", path, answer);
}

Task<absl::Status> Move(Guest& guest, const std::string& path, const std::string& destination) {
  CO_RETURN_IF_ERROR(ValidatePath(path));
  CO_RETURN_IF_ERROR(ValidatePath(destination));
  CO_ASSIGN_OR_RETURN(const Frame answer, co_await Ask(guest, guest::Type::kMove,
                                                       {.path = path, .bytes = destination}));
  co_return answer.type == guest::Type::kDone ? absl::OkStatus() : Cannot("moved", path, answer);
}

Task<absl::StatusOr<std::string>> ReadAt(Guest& guest, const std::string& path, int64_t offset,
                                         int64_t length) {
  CO_RETURN_IF_ERROR(ValidatePath(path));
  CO_ASSIGN_OR_RETURN(auto content, co_await Get(guest, path, offset, length));
  if (!content) co_return Cannot("read", path, content.error());
  co_return *std::move(content);
}

Task<absl::Status> Remove(Guest& guest, const std::string& path) {
  CO_RETURN_IF_ERROR(ValidatePath(path));
  CO_ASSIGN_OR_RETURN(const Frame answer,
                      co_await Ask(guest, guest::Type::kRemove, {.path = path}));
  co_return answer.type == guest::Type::kDone ? absl::OkStatus() : Cannot("removed", path, answer);
}

Upload::Upload(std::string path)
    : path_(std::move(path)),
      staged_(absl::StrCat(guest::kUploadPrefix, absl::BytesToHexString(crypto::RandomBytes(8)))) {}

Task<absl::Status> Upload::Write(Guest& guest, int64_t offset, std::string_view bytes) const {
  return Put(guest, {.path = path_, .staged = staged_, .offset = static_cast<uint64_t>(offset)},
             bytes);
}

Task<absl::StatusOr<int64_t>> Upload::Commit(Guest& guest, bool append,
                                             std::optional<uint32_t> mode) const {
  const guest::Type how = append ? guest::Type::kAppend : guest::Type::kReplace;
  CO_ASSIGN_OR_RETURN(const Frame answer,
                      co_await Ask(guest, how, {.path = path_, .staged = staged_, .mode = mode}));
  if (answer.type != guest::Type::kDone) co_return CannotUpload(path_, answer);
  co_return std::min<uint64_t>(guest::ParseSize(answer.payload).value_or(0), INT64_MAX);
}

Task<> Upload::Discard(Guest& guest) const {
  (co_await Ask(guest, guest::Type::kRemove, {.path = path_, .staged = staged_})).IgnoreError();
}

Task<absl::Status> Prepare(Guest& guest, const job::v1::Command& command) {
  for (const job::v1::File& file : command.files()) {
    CO_RETURN_IF_ERROR(
        co_await Put(guest, {.path = file.path(), .mode = ModeOf(file)}, file.content()));
  }
  const std::string& folder = command.working_directory();
  CO_ASSIGN_OR_RETURN(const Frame answer, co_await guest.Ask(guest::Type::kCheckFolder, folder));
  if (answer.type == guest::Type::kDone) co_return absl::OkStatus();
  co_return absl::InvalidArgumentError(absl::StrCat(
      "The working directory ", text::Quote(folder), " cannot be used: ", Reason(ErrorIn(answer)),
      ". Use ", guest::kWorkspace, ", or make the folder in the command."));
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
      missing[path] = Reason(ErrorIn(content->error()));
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
