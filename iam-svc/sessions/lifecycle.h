#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>

#include "tollbox/session/v1/session.pb.h"

namespace tollbox::iam::sessions {

namespace v1 = session::v1;

// How long a start may take: longer than an image's build is waited for, and a capture after it.
inline constexpr absl::Duration kStartingTime = absl::Minutes(5);
// An executor that no gateway can reach for this long has lost its sessions.
inline constexpr absl::Duration kLongestSilence = absl::Minutes(5);

// The stretch of a session's time that one job bought.
struct Purchase {
  // How much of it was left when the session was lost.
  absl::Duration UnusedAt(absl::Time lost_at) const;

  absl::Time start;
  absl::Time end;
};

// A session's state machine. It does no I/O: the store loads one, applies an event and saves it.
//
//   Admit ─▶ starting ─ Activate ─▶ active ─ End ─────▶ stopped or killed
//               │                      └──── Observe ─▶ expired or lost
//               └─ Abandon, or Lapse ─▶ stopped
//
// An ending is final, with one exception: until a start's reply has been delivered, a later attempt
// at that job may admit the session again, with a higher epoch. Events may be repeated, late or out
// of order, and one that does not fit the state or the epoch changes nothing.
//
// Time is refunded only if it was lost by our fault: the executor was restarted, evicted the
// sandbox or fell silent. Nothing that a caller does can set `lost_at`.
struct Lifecycle {
  void Admit(int64_t new_epoch, absl::Time now);
  // These two give the time that was bought, or nothing if they had no effect.
  std::optional<Purchase> Activate(const v1::Placement& placement, absl::Duration ttl,
                                   absl::Time now);
  std::optional<Purchase> Extend(absl::Duration ttl, absl::Time now);
  void Abandon(const v1::Placement& placement, absl::Time now);
  // Abandons a start that has taken too long.
  void Lapse(absl::Time now);
  // REQUIRES: `cause` is STATE_STOPPED or STATE_KILLED.
  void End(v1::State cause, absl::Time now);
  // What a gateway found on the executor.
  void Observe(int64_t observed_epoch, v1::SandboxState sandbox, absl::Time now);

  // As callers are told it. Past its expiry, `state` stays active for as long as a last command or
  // an extension under way keeps the sandbox.
  v1::State StateAt(absl::Time now) const;
  v1::SandboxPlan Plan() const;
  bool operator==(const Lifecycle&) const = default;

  v1::State state = v1::STATE_UNSPECIFIED;
  // Its placement.
  std::string executor;
  std::string instance;
  int64_t epoch = 0;
  absl::Time expires_at;
  // Its caller has had a token, or has bought more time.
  bool delivered = false;
  // It has ended, and has no sandbox.
  bool closed = false;
  // When its sandbox was last known to be alive. Absent if it was never active.
  std::optional<absl::Time> seen_at;
  // Its executor has not answered since then, when it was still active.
  std::optional<absl::Time> silent_since;
  // Its time from then on goes back. It never changes once it is set.
  std::optional<absl::Time> lost_at;

 private:
  void Place(const v1::Placement& placement);
  void Lose();
};

}  // namespace tollbox::iam::sessions
