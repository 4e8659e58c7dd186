#include "ledger-svc/log/fork_guard.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "common/async/batcher.h"
#include "common/files/files.h"
#include "ledger-svc/log/tree.h"
#include "libs/tlog/merkle.h"

namespace tollbox::ledger {
namespace {

using postgres::Row;
using postgres::Transaction;

// In place, since a rename would cost more than the commit. The text never gets shorter.
bool Overwrite(const UniqueFd& file, const tlog::Checkpoint& checkpoint) {
  const std::string text = checkpoint.Body();
  return pwrite(file.get(), text.data(), text.size(), 0) == std::ssize(text);
}

absl::Status CannotWrite(const std::filesystem::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, "cannot write " + path.string());
}

}  // namespace

absl::Status ForkGuard::Admit(const LogKeys& keys) {
  if (options_.file &&
      access(std::filesystem::absolute(*options_.file).parent_path().c_str(), W_OK | X_OK) != 0) {
    return absl::FailedPreconditionError(absl::StrCat(
        CannotWrite(*options_.file).message(),
        "; ledger.checkpoint_file must be in a folder that exists, and that this user may write"));
  }
  tlog::Checkpoint newest{.origin = keys.current.verifier().name(),
                          .root = tlog::Frontier().Root()};
  ABSL_ASSIGN_OR_RETURN(const std::optional<tlog::Checkpoint> saved, ReadFile());
  bool remembered = false;
  for (const std::optional<tlog::Checkpoint>& earlier : {saved, options_.known}) {
    if (!earlier || earlier->origin != newest.origin) continue;
    const absl::Status status = HeadAfter(*earlier).status();
    if (absl::IsDataLoss(status)) return absl::FailedPreconditionError(status.message());
    ABSL_RETURN_IF_ERROR(status);
    if (earlier->size >= newest.size) newest = *earlier;
    remembered = true;
  }
  if (const absl::MutexLock lock(mutex_); true) newest_ = newest;
  if (!options_.file || (options_.known && options_.known->origin == newest.origin)) {
    return absl::OkStatus();
  }
  if (remembered) {
    ABSL_ASSIGN_OR_RETURN(const bool stale, IsStale(newest));
    if (!stale) return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const bool needs_vouching, NeedsVouching(keys));
  return needs_vouching ? AwaitVouching() : absl::OkStatus();
}

absl::StatusOr<std::optional<tlog::Checkpoint>> ForkGuard::ReadFile() const {
  if (!options_.file) return std::nullopt;
  const absl::StatusOr<std::string> text = files::Read(*options_.file);
  if (absl::IsNotFound(text.status())) return std::nullopt;
  ABSL_RETURN_IF_ERROR(text.status());
  absl::StatusOr<tlog::Checkpoint> saved = tlog::Checkpoint::Parse(*text);
  if (saved.ok()) return *std::move(saved);
  return absl::FailedPreconditionError(
      absl::StrCat(options_.file->string(), " is ", saved.status().message(),
                   "; replace it with the log's newest checkpoint"));
}

absl::StatusOr<tlog::Checkpoint> ForkGuard::HeadAfter(const tlog::Checkpoint& earlier) const {
  return Flatten(
      database_.Transact([&](Transaction& sql) { return tree::HeadAfter(sql, earlier); }));
}

// The log went on for long without this replica, so its checkpoint would fit an old backup too.
absl::StatusOr<bool> ForkGuard::IsStale(const tlog::Checkpoint& saved) const {
  return database_.Transact([&](Transaction& transaction) {
    return transaction
        .QueryOne(R"(
        SELECT max(time) - min(time) > interval '10 minutes' AS stale FROM (
          SELECT (convert_from(entry, 'UTF8')::json->>'time')::timestamptz AS time FROM entries
          WHERE index >= $1 AND index IN ($1, (SELECT size - 1 FROM head))) AS missed)",
                  {saved.size})
        ->Flag("stale");
  });
}

absl::StatusOr<bool> ForkGuard::NeedsVouching(const LogKeys& keys) const {
  // A log that is being renamed has signed nothing under its new name, and one under a stranger's
  // key is refused anyway.
  const std::string previous = keys.previous && !keys.renames ? keys.previous->ToString() : "";
  return database_.Transact([&](Transaction& transaction) {
    return transaction
        .QueryOne("SELECT FROM head WHERE size > 0 AND verifier_key IN ($1, $2)",
                  {keys.current.verifier().ToString(), previous})
        .has_value();
  });
}

absl::Status ForkGuard::AwaitVouching() const {
  ABSL_ASSIGN_OR_RETURN(const Row question, database_.Transact([](Transaction& transaction) {
    return transaction.Query("UPDATE vouches SET asked = asked + 1 RETURNING asked").at(0);
  }));
  for (const absl::Time deadline = absl::Now() + options_.patience; absl::Now() < deadline;) {
    absl::SleepFor(absl::Milliseconds(50));
    ABSL_ASSIGN_OR_RETURN(const Row answer, database_.Transact([](Transaction& transaction) {
      return transaction.Query("SELECT answered FROM vouches").at(0);
    }));
    if (answer.Integer("answered") >= question.Integer("asked")) return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "this database may be an old backup, and signing on could fork the log: ",
      options_.file->string(),
      " has no checkpoint of it or only an old one, and no running replica vouches for it. "
      "Give the newest checkpoint that anyone has seen as ledger.known_checkpoint_file, as "
      "docs/backup.md describes"));
}

tlog::Checkpoint ForkGuard::newest() const {
  const absl::MutexLock lock(mutex_);
  return newest_;
}

void ForkGuard::Remember(const tlog::Checkpoint& committed) {
  const absl::MutexLock lock(mutex_);
  if (committed.size <= newest_.size) return;
  newest_ = committed;
  synced_ = false;
  // Sync writes it again, and reports a failure.
  if (file_.valid()) Overwrite(file_, newest_);
}

absl::Status ForkGuard::Patrol() {
  ABSL_ASSIGN_OR_RETURN(const tlog::Checkpoint head, HeadAfter(newest()));
  Remember(head);
  if (!options_.file) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(Sync());
  // The database may have been swapped since the look above.
  return database_.Transact([&](Transaction& transaction) {
    if (!tree::HeadAfter(transaction, head).ok()) return;
    transaction.Execute("UPDATE vouches SET answered = asked WHERE answered < asked");
  });
}

absl::Status ForkGuard::Sync() {
  const std::filesystem::path& path = *options_.file;
  absl::ReleasableMutexLock lock(mutex_);
  if (!file_.valid()) {
    ABSL_RETURN_IF_ERROR(files::WriteAtomically(path, newest_.Body()));
    file_ = UniqueFd(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return file_.valid() ? absl::OkStatus() : CannotWrite(path);
  }
  if (synced_) return absl::OkStatus();
  if (!Overwrite(file_, newest_)) return CannotWrite(path);
  synced_ = true;
  // Commits must not wait for the disk.
  const int file = file_.get();
  lock.Release();
  return fdatasync(file) == 0 ? absl::OkStatus() : CannotWrite(path);
}

}  // namespace tollbox::ledger
