#include "cli/client/log_check.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "libs/tlog/checkpoint.h"
#include "libs/tlog/merkle.h"

namespace tollbox::cli {
namespace {

class Recount {
 public:
  Recount(NoteFault note_fault, tlog::Frontier& tree)
      : note_fault_(note_fault), tree_(tree), next_(static_cast<int64_t>(tree.size())) {}

  int64_t next() const { return next_; }

  void Add(const ledger::v1::LogEntry& entry) {
    if (entry.index() != next_) Fault(next_, "it is missing from the log");
    next_ = entry.index() + 1;
    const std::vector<std::string> hashes = tree_.Append(tlog::LeafHash(entry.text()));
    if (!entry.hashes().starts_with(hashes.front())) {
      Fault(entry.index(), "its text does not have the hash that is stored with it");
    } else if (sound_ && entry.hashes() != absl::StrJoin(hashes, "")) {
      Fault(entry.index(), "the tree's stored hashes are wrong from here on");
    }
  }

  void Fault(int64_t index, std::string detail) {
    sound_ = false;
    note_fault_(absl::StrCat("entry ", index), std::move(detail));
  }

 private:
  NoteFault note_fault_;
  tlog::Frontier& tree_;
  int64_t next_;
  // One fault changes every hash above it, and is reported once.
  bool sound_ = true;
};

}  // namespace

absl::Status RecomputeLog(ReadLogPage read, const tlog::VerifierKey& key, NoteFault note_fault,
                          tlog::Frontier& tree) {
  Recount recount(note_fault, tree);
  ABSL_ASSIGN_OR_RETURN(ledger::v1::ReadLogResponse page, read(recount.next()));
  // Entries that are appended from now on are left for the next audit.
  const absl::StatusOr<tlog::Checkpoint> signed_head = tlog::OpenCheckpoint(page.checkpoint(), key);
  if (!signed_head.ok()) {
    note_fault("checkpoint", std::string(signed_head.status().message()));
    return absl::OkStatus();
  }
  const auto size = static_cast<int64_t>(signed_head->size);
  if (size < recount.next()) {
    note_fault("checkpoint", absl::StrCat("the log has ", size, " entries, and had ",
                                          recount.next(), " at the last audit"));
    return absl::OkStatus();
  }

  while (true) {
    for (const ledger::v1::LogEntry& entry : page.entries()) {
      if (entry.index() < size) recount.Add(entry);
    }
    if (page.entries().empty() || page.entries().rbegin()->index() >= size - 1) break;
    ABSL_ASSIGN_OR_RETURN(page, read(recount.next()));
  }
  if (recount.next() < size) recount.Fault(recount.next(), "it was signed, but the log ends first");
  if (tree.Root() != signed_head->root) {
    note_fault("checkpoint", "the entries do not lead to the root that was signed");
  }

  ABSL_ASSIGN_OR_RETURN(page, read(size));
  const absl::StatusOr<tlog::Checkpoint> latest = tlog::OpenCheckpoint(page.checkpoint(), key);
  for (const ledger::v1::LogEntry& entry : page.entries()) {
    if (!latest.ok() || std::cmp_greater_equal(entry.index(), latest->size)) {
      recount.Fault(entry.index(), "no checkpoint covers it");
    }
  }
  return absl::OkStatus();
}

}  // namespace tollbox::cli
