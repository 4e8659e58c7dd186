#include "executor-svc/sessions/watches.h"

#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <climits>

#include "executor-svc/engine/files.h"
#include "executor-svc/guest/helpers/watch.h"
#include "libs/crypto/crypto.h"
#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

using namespace sandbox::v1;

constexpr size_t kMaxWatches = 16;
// One that has gone unread for so long makes way for a new one.
constexpr absl::Duration kAbandonedAfter = absl::Minutes(1);
// For the helper to find all the folders.
constexpr absl::Duration kWatchSetupTime = absl::Seconds(10);

absl::Status WatchEnded() {
  return absl::NotFoundError(
      "This watch has ended: it was stopped, its folder is gone, the session was paused, or "
      "changes came faster than they were read.");
}

ChangeType TypeOfChange(guest::Change change) {
  // clang-format off
  switch (change) {
    case guest::Change::kCreate: return CHANGE_TYPE_CREATE;
    case guest::Change::kWrite: return CHANGE_TYPE_WRITE;
    case guest::Change::kRemove: return CHANGE_TYPE_REMOVE;
    case guest::Change::kRename: return CHANGE_TYPE_RENAME;
    case guest::Change::kChmod: return CHANGE_TYPE_CHMOD;
    default: return CHANGE_TYPE_UNSPECIFIED;
  }
  // clang-format on
}

// Takes the whole records from the front of `unparsed`.
ReadWatchResponse TakeChanges(std::string& unparsed) {
  ReadWatchResponse response;
  std::string_view rest = unparsed;
  for (size_t end = 0; (end = rest.find('\0')) != std::string_view::npos;
       rest.remove_prefix(end + 1)) {
    const ChangeType type = TypeOfChange(guest::Change{rest[0]});
    if (type == CHANGE_TYPE_UNSPECIFIED) continue;
    FileChange& change = *response.add_changes();
    change.set_type(type);
    change.set_path(text::ToValidUtf8(rest.substr(1, end - 1)));
  }
  unparsed.erase(0, unparsed.size() - rest.size());
  return response;
}

}  // namespace

Task<absl::StatusOr<std::string>> Watches::Start(std::string path, bool recursive) {
  CO_ASSIGN_OR_RETURN(const ReadFileResponse found, co_await workspace::List(*guest_, path));
  if (found.entry().type() != ENTRY_TYPE_FOLDER) {
    co_return absl::InvalidArgumentError(
        absl::StrCat("Only a folder can be watched, and ", text::Quote(path), " is none."));
  }
  const std::string id = crypto::RandomUuid();
  CO_ASSIGN_OR_RETURN(const std::shared_ptr<Watch> watch, Add(id, path, recursive));
  watch->unparsed = (co_await watch->helper->Read(kWatchSetupTime)).value_or("");
  if (watch->unparsed.starts_with(static_cast<char>(guest::Change::kWatching))) {
    EndRead(*watch);
    co_return id;
  }
  Stop(id);
  CO_RETURN_IF_ERROR(guest_->Check());
  co_return absl::ResourceExhaustedError(
      "The session has no room for this watch. Watch fewer folders, or end some processes.");
}

Task<absl::StatusOr<ReadWatchResponse>> Watches::Read(std::string id, absl::Duration wait,
                                                      std::stop_token cancelled) {
  CO_ASSIGN_OR_RETURN(const std::shared_ptr<Watch> watch, BeginRead(id));
  const absl::Cleanup end_read = [&] { EndRead(*watch); };
  if (ReadWatchResponse early = TakeChanges(watch->unparsed); !early.changes().empty())
    co_return early;
  const absl::StatusOr<std::string> more = co_await watch->helper->Read(wait, std::move(cancelled));
  if (absl::IsDeadlineExceeded(more.status())) co_return ReadWatchResponse();
  CO_RETURN_IF_ERROR(more.status());
  if (more->empty() || watch->unparsed.size() > PATH_MAX + NAME_MAX) {
    Stop(id);
    co_return WatchEnded();
  }
  watch->unparsed += *more;
  co_return TakeChanges(watch->unparsed);
}

void Watches::Stop(const std::string& id) {
  const absl::MutexLock lock(mutex_);
  watches_.erase(id);
}

absl::StatusOr<std::shared_ptr<Watches::Watch>> Watches::Add(const std::string& id,
                                                             const std::string& path,
                                                             bool recursive) {
  const absl::MutexLock lock(mutex_);
  if (watches_.size() >= kMaxWatches) {
    std::erase_if(watches_, [](const auto& entry) {
      const Watch& watch = *entry.second;
      return !watch.is_being_read &&
             (!watch.helper->is_open() || watch.unread.Elapsed() > kAbandonedAfter);
    });
  }
  if (watches_.size() >= kMaxWatches) {
    return absl::ResourceExhaustedError(
        absl::StrCat("A session has at most ", kMaxWatches, " watches at once. Stop one."));
  }
  ABSL_ASSIGN_OR_RETURN(
      std::unique_ptr<Pipe> helper,
      Pipe::ToHelper(guest_, recursive ? guest::kWatchTreeFlag : guest::kWatchFlag, path));
  return watches_[id] = std::make_shared<Watch>(std::move(helper));
}

absl::StatusOr<std::shared_ptr<Watches::Watch>> Watches::BeginRead(const std::string& id) {
  const absl::MutexLock lock(mutex_);
  const auto found = watches_.find(id);
  if (found == watches_.end()) return WatchEnded();
  if (std::exchange(found->second->is_being_read, true))
    return absl::ResourceExhaustedError("This watch is being read already.");
  return found->second;
}

void Watches::EndRead(Watch& watch) {
  const absl::MutexLock lock(mutex_);
  watch.is_being_read = false;
  watch.unread = Stopwatch();
}

}  // namespace tollbox::executor
