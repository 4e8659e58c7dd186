#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "iam-svc/sessions/save_tracker.h"
#include "tollbox/session/v1/session.pb.h"

namespace tollbox::iam::sessions {

namespace v1 = session::v1;

// How long a start may take: longer than an image's build is waited for, and a capture after it.
inline constexpr absl::Duration kStartingTime = absl::Minutes(5);
// How long a paused session is kept after its last purchase of time.
inline constexpr absl::Duration kKeepingTime = absl::Hours(7 * 24);
// After this long with no sighting, we were not serving the session.
inline constexpr absl::Duration kLongestGap = absl::Seconds(20);
// How long a resume keeps others away, from its beginning or from its gateway's last report.
inline constexpr absl::Duration kResumeLease = absl::Seconds(20);

// A sandbox that may still exist, though its session has no more use for it.
struct Stray {
  bool operator==(const Stray&) const = default;

  std::string executor;
  std::string instance;
  // The highest that it can have.
  int64_t epoch = 0;
};

// A session's state machine. It does no I/O: the store loads one, applies an event and saves it.
//
//                                          ┌── CommitSave, or its sandbox dies ──▶┐
//   Admit ─▶ starting ─ Activate ─▶ active ┤                                      ├ paused
//               │                     │    └◀───── BeginResume, FinishResume ─────┘   │
//               └─ Abandon, Lapse ─▶  └─────▶ stopped, killed, expired or lost ◀──────┘
//
// An ending is final, with one exception: until a start's reply has been delivered, a later attempt
// at that job may admit the session again, with a higher epoch. Events may be repeated, late or out
// of order, and one that does not fit the state or the epoch leaves the session as it was.
//
// Its clock runs only while it is active and its sandbox is being seen, so a fault of ours costs it
// no time. Time is refunded only if we cannot bring it back, which no caller can cause.
struct Lifecycle {
  // Those that return a bool say whether they had an effect.
  bool Admit(int64_t new_epoch, bool pauses_on_expiry, absl::Time now);
  bool Activate(const v1::Placement& placement, absl::Duration ttl, absl::Time now);
  void Abandon(const v1::Placement& placement, absl::Time now);
  bool Extend(absl::Duration ttl, absl::Time now);
  // Gives it that much time from now, or all that is paid for if that is less.
  void SetTimeout(absl::Duration timeout, absl::Time now);
  // REQUIRES: `cause` is STATE_STOPPED or STATE_KILLED.
  void End(v1::State cause, absl::Time now);
  // Gives up on a start or a resume that has taken too long, and ends a pause that has.
  void Lapse(absl::Time now);
  // What a gateway found on the executor, whose sandboxes are lost after `longest_silence`.
  void Observe(const v1::Observation& seen, absl::Duration longest_silence, absl::Time now);

  void NoteChange(int64_t at_epoch, absl::Time now);
  // Gives the save's number, or zero if there is to be none.
  int64_t BeginSave(int64_t at_epoch, v1::Pause cause, absl::Time now);
  bool CommitSave(const v1::CommitSaveRequest& commit, int64_t bytes, absl::Time now);
  bool BeginResume(bool by_owner, absl::Time now);
  bool FinishResume(const v1::FinishResumeRequest& finish, absl::Time now);

  // As callers are told it. Past its expiry, `state` stays active for as long as a last command or
  // an extension under way keeps the sandbox.
  v1::State StateAt(absl::Time now) const;
  absl::Time ExpiryAt(absl::Time now) const;
  absl::Duration TimeLeft(absl::Time now) const;
  v1::SandboxPlan Plan(absl::Time now) const;
  absl::Duration SandboxTtl(absl::Time now) const;
  bool IsSaveDue(const v1::Observation& seen, absl::Time now) const;
  // Whether it is paused, and must be extended before it can be resumed.
  bool LacksTimeToResume(absl::Time now) const;
  // Whether `state` is active or paused.
  bool IsLive() const;
  bool HasEnded() const;
  bool operator==(const Lifecycle&) const = default;

  v1::State state = v1::STATE_UNSPECIFIED;
  // Its caller has had a token, or has used it without one.
  bool delivered = false;

  int64_t epoch = 0;
  // Whether it has a sandbox, and where it last had one.
  bool placed = false;
  std::string executor;
  std::string instance;
  // When its sandbox was last known to be alive. Absent if it was never active.
  std::optional<absl::Time> seen_at;
  // Since then: when its executor last failed to answer, and for how long it has been seen to.
  std::optional<absl::Time> unanswered_at;
  absl::Duration silence;

  // When its start lapses, its time runs out, or its pause ends it.
  absl::Time expires_at;
  bool pause_on_expiry = false;
  absl::Time bought_at;
  // What it had left when its clock last started or stopped.
  absl::Duration time_left;
  // Paid for, and kept off its clock by a timeout.
  absl::Duration spare;
  // It has ended, and `time_left` and `spare` go back. This is never undone.
  bool refundable = false;

  SaveTracker saves;
  v1::Pause pause = v1::PAUSE_UNSPECIFIED;
  // Set while a gateway is placing it at `epoch`.
  std::optional<absl::Time> resuming_until;
  // The last try at resuming it could not read its save.
  bool unreadable = false;
  bool processes_kept = false;
  bool resumed_unasked = false;

  // An output: what the events gave up on. The store takes them.
  std::vector<Stray> strays;

 private:
  bool IsActiveAt(int64_t at_epoch, absl::Time now) const;
  absl::Duration ResumeCost() const;
  void Place(const v1::Placement& placement);
  void GiveUpSandbox();
  void DropResume();
  void StartClock(absl::Duration left, absl::Time now);
  void Pause(v1::Pause cause, absl::Duration left, absl::Time now);
  void SeeAlive(const v1::Observation& seen, absl::Time now);
  void LoseSandbox(v1::Pause cause, absl::Time now);
};

}  // namespace tollbox::iam::sessions
