#include "iam-svc/sessions/save_tracker.h"

#include <algorithm>

namespace tollbox::iam::sessions {
namespace {

// A burst of commands gets one save, at its end.
constexpr absl::Duration kQuietTime = absl::Seconds(2);
constexpr absl::Duration kSaveInterval = absl::Minutes(1);
// Nobody reports a pause that the executor refused, so it keeps the next away for this long.
constexpr absl::Duration kPauseHeadStart = absl::Seconds(1);
constexpr int kRestPerSave = 4;

}  // namespace

void SaveTracker::Restart(bool processes_kept, absl::Time now) {
  unsaved = changed = processes_kept;
  began_at = saving_until = resting_until = now;
}

void SaveTracker::NoteChange() { unsaved = changed = true; }

int64_t SaveTracker::Begin(bool for_pause, absl::Time now) {
  changed = packing = false;
  pausing = for_pause;
  began_at = now;
  saving_until = now + kSaveLease;
  return ++newest;
}

void SaveTracker::Observe(bool is_packing, absl::Time now) {
  // With no save open, it is packing a snapshot.
  packing = is_packing && newest != committed;
  if (packing) saving_until = now + kSaveLease;
}

void SaveTracker::Commit(bool settled, int64_t size, absl::Time now) {
  if (settled && !changed) unsaved = false;
  committed = newest;
  saved_at = began_at;
  bytes = size;
  saving_until = now;
  resting_until = now + std::min(kRestPerSave * (now - began_at), kSaveInterval);
}

bool SaveTracker::IsPausing(absl::Time now) const {
  return pausing && IsUnderWay(now) && (packing || now - began_at < kPauseHeadStart);
}

bool SaveTracker::IsDue(absl::Duration quiet_for, absl::Time now) const {
  if (!unsaved || IsUnderWay(now) || now < resting_until) return false;
  if (newest != committed || now - began_at >= kSaveInterval) return true;
  // A command that was announced before the last save may have ended after it.
  return quiet_for >= kQuietTime && (changed || now - quiet_for > saved_at);
}

}  // namespace tollbox::iam::sessions
