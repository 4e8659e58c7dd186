#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>

namespace tollbox::iam::sessions {

// How long a save keeps others away, from its beginning or from when it was last seen at work.
inline constexpr absl::Duration kSaveLease = absl::Seconds(15);

// The part of a Lifecycle that numbers a session's saves, knows whether its sandbox may hold what
// the last one lacks, and says when the next is due.
struct SaveTracker {
  // For a new sandbox, or one that goes on after a pause. Only running processes can make it differ
  // from the last save.
  void Restart(bool processes_kept, absl::Time now);
  void NoteChange();
  // Gives the new save's number. No earlier one can be committed after this.
  int64_t Begin(bool for_pause, absl::Time now);
  void Observe(bool is_packing, absl::Time now);
  // REQUIRES: `newest` has not been committed. `settled`: nothing but a caller can change a file.
  void Commit(bool settled, int64_t size, absl::Time now);
  // Lets the next save begin at once.
  void Abort(absl::Time now) { saving_until = now; }

  bool IsUnderWay(absl::Time now) const { return now < saving_until; }
  // Whether a save for a pause has just begun, or was reading files when it was last seen.
  bool IsPausing(absl::Time now) const;
  bool IsDue(absl::Duration quiet_for, absl::Time now) const;
  bool operator==(const SaveTracker&) const = default;

  // The sandbox may hold what the committed save lacks.
  bool unsaved = false;
  // A change was announced since the newest save began.
  bool changed = false;

  // The save that was begun last.
  int64_t newest = 0;
  absl::Time began_at;
  absl::Time saving_until;
  bool pausing = false;
  bool packing = false;

  // The save that a resume would bring back, and when it began. Zero for the files of the start.
  int64_t committed = 0;
  std::optional<absl::Time> saved_at;
  int64_t bytes = 0;
  // Keeps a session whose saves are slow from being saved all the time.
  absl::Time resting_until;
};

}  // namespace tollbox::iam::sessions
