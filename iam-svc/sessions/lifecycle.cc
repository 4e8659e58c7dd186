#include "iam-svc/sessions/lifecycle.h"

#include <algorithm>

#include "common/rpc/time.h"

namespace tollbox::iam::sessions {
namespace {

// How long a sandbox may outlast its session's time, while a pause is saved or an extension is paid
// for, and how long if a last command is still running in the foreground.
constexpr absl::Duration kLongestOvertime = absl::Minutes(10);
constexpr absl::Duration kLongestBusyOvertime = absl::Hours(1);
// So that pausing between commands is not a way to have a sandbox for nothing.
constexpr absl::Duration kResumeCost = absl::Minutes(1);
// One that was resumed on its last day may still be running when its keeping time is over.
constexpr absl::Duration kLongestKeeping = absl::Hours(8 * 24);

}  // namespace

bool Lifecycle::Admit(int64_t new_epoch, bool pauses_on_expiry, absl::Time now) {
  if (new_epoch <= epoch || delivered || refundable) return false;
  state = v1::STATE_STARTING;
  epoch = new_epoch;
  expires_at = now + kStartingTime;
  pause_on_expiry = pauses_on_expiry;
  pause = v1::PAUSE_UNSPECIFIED;
  saves = {.newest = saves.newest};
  return true;
}

bool Lifecycle::Activate(const v1::Placement& placement, absl::Duration ttl, absl::Time now) {
  if (state != v1::STATE_STARTING || placement.epoch() != epoch) return false;
  Place(placement);
  StartClock(ttl, now);
  spare = absl::ZeroDuration();
  bought_at = now;
  saves.Restart(/*processes_kept=*/false, now);
  return true;
}

void Lifecycle::Abandon(const v1::Placement& placement, absl::Time now) {
  if (state != v1::STATE_STARTING || placement.epoch() != epoch) return;
  if (!placement.instance().empty()) Place(placement);
  // If an earlier attempt activated it, it is paid for, and we have taken that time away.
  refundable = seen_at.has_value();
  state = refundable ? v1::STATE_LOST : v1::STATE_STOPPED;
  expires_at = now;
}

bool Lifecycle::Extend(absl::Duration ttl, absl::Time now) {
  if (!IsLive()) return false;
  delivered = true;
  bought_at = now;
  if (state == v1::STATE_PAUSED) {
    time_left += ttl;
    expires_at = now + kKeepingTime;
  } else if (now < ExpiryAt(now)) {
    expires_at += ttl;
  } else {
    // It expired while the payment was captured.
    StartClock(ttl, now);
  }
  return true;
}

void Lifecycle::SetTimeout(absl::Duration timeout, absl::Time now) {
  if (!IsLive() || StateAt(now) != state) return;
  const absl::Duration left = TimeLeft(now);
  const absl::Duration gained = std::clamp(timeout - left, -left, spare);
  spare -= gained;
  if (state == v1::STATE_PAUSED) {
    time_left += gained;
  } else if (now < ExpiryAt(now)) {
    expires_at += gained;
  } else if (gained > absl::ZeroDuration()) {
    // It was waiting for its pause.
    StartClock(gained, now);
  }
}

void Lifecycle::End(v1::State cause, absl::Time now) {
  if (!IsLive()) return;
  const v1::State told = StateAt(now);
  const bool expired = told != state;
  refundable = unreadable && (expired || cause == v1::STATE_STOPPED);
  expires_at = ExpiryAt(now);
  state = expired ? told : cause;
  pause = v1::PAUSE_UNSPECIFIED;
  DropResume();
}

void Lifecycle::Lapse(absl::Time now) {
  if (resuming_until && now >= *resuming_until) DropResume();
  if (now < expires_at) return;
  if (state == v1::STATE_PAUSED) End(v1::STATE_STOPPED, now);
  v1::Placement nowhere;
  nowhere.set_epoch(epoch);
  Abandon(nowhere, now);
}

void Lifecycle::Observe(const v1::Observation& seen, absl::Duration longest_silence,
                        absl::Time now) {
  if (seen.epoch() != epoch) return;
  if (resuming_until && seen.sandbox() == v1::SANDBOX_STATE_ALIVE) {
    resuming_until = now + kResumeLease;
  }
  if (Plan(now) == v1::SANDBOX_PLAN_UNSPECIFIED) return;
  switch (seen.sandbox()) {
    case v1::SANDBOX_STATE_ALIVE:
      return SeeAlive(seen, now);
    case v1::SANDBOX_STATE_ENDED:
      return LoseSandbox(v1::PAUSE_SANDBOX_DIED, now);
    case v1::SANDBOX_STATE_LOST:
      return LoseSandbox(v1::PAUSE_EXECUTOR_LOST, now);
    default:
      // A time when nobody asked is not held against the executor.
      if (unanswered_at && now - *unanswered_at <= kLongestGap) silence += now - *unanswered_at;
      unanswered_at = now;
      if (silence < longest_silence) return;
      GiveUpSandbox();
      LoseSandbox(v1::PAUSE_EXECUTOR_LOST, now);
  }
}

void Lifecycle::NoteChange(int64_t at_epoch, absl::Time now) {
  if (!IsActiveAt(at_epoch, now)) return;
  saves.NoteChange();
  delivered = true;
  resumed_unasked = false;
}

int64_t Lifecycle::BeginSave(int64_t at_epoch, v1::Pause cause, absl::Time now) {
  if (at_epoch == epoch && cause == v1::PAUSE_BY_OWNER && pause == v1::PAUSE_BY_SERVER) {
    pause = cause;
    delivered = true;
    DropResume();
  }
  if (!IsActiveAt(at_epoch, now)) return 0;
  if (cause == v1::PAUSE_UNSPECIFIED) return saves.IsUnderWay(now) ? 0 : saves.Begin(false, now);
  // Pauses come faster than a large save ends, and would overtake each other for ever.
  return saves.IsPausing(now) ? 0 : saves.Begin(true, now);
}

bool Lifecycle::CommitSave(const v1::CommitSaveRequest& commit, int64_t bytes, absl::Time now) {
  const bool is_open = commit.save() == saves.newest && saves.newest != saves.committed;
  if (!is_open || !IsActiveAt(commit.epoch(), now)) return false;
  const bool pauses = commit.pause() != v1::PAUSE_UNSPECIFIED;
  if (pauses && saves.changed) {
    // Its sandbox may have thawed, and taken a write that this save lacks.
    saves.Abort(now);
    return false;
  }
  delivered |= commit.pause() == v1::PAUSE_BY_OWNER;
  saves.Commit(commit.settled() || pauses, bytes, now);
  if (pauses) Pause(commit.pause(), TimeLeft(now), now);
  return true;
}

bool Lifecycle::BeginResume(bool by_owner, absl::Time now) {
  if (StateAt(now) != v1::STATE_PAUSED || LacksTimeToResume(now)) return false;
  if (!by_owner && pause != v1::PAUSE_BY_SERVER) return false;
  if (resuming_until && now < *resuming_until) return false;
  DropResume();
  ++epoch;
  resuming_until = now + kResumeLease;
  delivered = true;
  return true;
}

bool Lifecycle::FinishResume(const v1::FinishResumeRequest& finish, absl::Time now) {
  const v1::Placement& placement = finish.placement();
  const bool succeeded = !placement.instance().empty();
  if (!resuming_until || placement.epoch() != epoch) {
    const bool is_repeat = placed && placement.instance() == instance;
    if (succeeded && !is_repeat) {
      strays.push_back({placement.executor(), placement.instance(), placement.epoch()});
    }
    return false;
  }
  if (!succeeded) {
    unreadable |= finish.unreadable();
    DropResume();
    return false;
  }
  Place(placement);
  StartClock(time_left - ResumeCost(), now);
  saves.Restart(finish.processes_kept(), now);
  pause = v1::PAUSE_UNSPECIFIED;
  resuming_until.reset();
  unreadable = false;
  processes_kept = finish.processes_kept();
  resumed_unasked = !finish.by_owner();
  return true;
}

v1::State Lifecycle::StateAt(absl::Time now) const {
  if (!IsLive() || now < ExpiryAt(now)) return state;
  if (state == v1::STATE_ACTIVE && pause_on_expiry) return state;
  return unreadable ? v1::STATE_LOST : v1::STATE_EXPIRED;
}

absl::Time Lifecycle::ExpiryAt(absl::Time now) const {
  // Measured only up to its expiry, so that one that was told it has expired never comes back.
  const bool unserved =
      state == v1::STATE_ACTIVE && std::min(now, expires_at) - *seen_at > kLongestGap;
  return unserved ? expires_at + (now - *seen_at) : expires_at;
}

absl::Duration Lifecycle::TimeLeft(absl::Time now) const {
  if (StateAt(now) == v1::STATE_PAUSED) return time_left;
  if (state != v1::STATE_ACTIVE) return absl::ZeroDuration();
  return std::max(ExpiryAt(now) - now, absl::ZeroDuration());
}

v1::SandboxPlan Lifecycle::Plan(absl::Time now) const {
  if (!placed || resuming_until || state == v1::STATE_STARTING) return v1::SANDBOX_PLAN_UNSPECIFIED;
  if (state == v1::STATE_PAUSED) return v1::SANDBOX_PLAN_PARK;
  if (state != v1::STATE_ACTIVE) return v1::SANDBOX_PLAN_CLOSE;
  return pause_on_expiry && now >= ExpiryAt(now) ? v1::SANDBOX_PLAN_PAUSE : v1::SANDBOX_PLAN_KEEP;
}

absl::Duration Lifecycle::SandboxTtl(absl::Time now) const {
  if (state == v1::STATE_PAUSED) return std::max(expires_at - now, absl::ZeroDuration());
  const bool needs_saving = state == v1::STATE_ACTIVE && pause_on_expiry;
  return TimeLeft(now) + (needs_saving ? kLongestOvertime : absl::ZeroDuration());
}

bool Lifecycle::IsSaveDue(const v1::Observation& seen, absl::Time now) const {
  return seen.sandbox() == v1::SANDBOX_STATE_ALIVE && IsActiveAt(seen.epoch(), now) &&
         Plan(now) == v1::SANDBOX_PLAN_KEEP && saves.IsDue(rpc::FromProto(seen.quiet_for()), now);
}

bool Lifecycle::LacksTimeToResume(absl::Time now) const {
  return StateAt(now) == v1::STATE_PAUSED && time_left <= ResumeCost();
}

bool Lifecycle::IsLive() const { return state == v1::STATE_ACTIVE || state == v1::STATE_PAUSED; }

bool Lifecycle::HasEnded() const {
  return !IsLive() && state != v1::STATE_STARTING && state != v1::STATE_UNSPECIFIED;
}

bool Lifecycle::IsActiveAt(int64_t at_epoch, absl::Time now) const {
  return at_epoch == epoch && StateAt(now) == v1::STATE_ACTIVE;
}

absl::Duration Lifecycle::ResumeCost() const {
  return pause == v1::PAUSE_BY_OWNER ? kResumeCost : absl::ZeroDuration();
}

void Lifecycle::Place(const v1::Placement& placement) {
  // An executor replaces a session's older sandbox by itself.
  if (placed && instance != placement.instance()) strays.push_back({executor, instance, epoch - 1});
  placed = true;
  executor = placement.executor();
  instance = placement.instance();
  unanswered_at.reset();
  silence = absl::ZeroDuration();
}

void Lifecycle::GiveUpSandbox() {
  if (placed) strays.push_back({executor, instance, epoch});
  placed = false;
}

// Its gateway may have woken the parked sandbox, which then no longer matches the save.
void Lifecycle::DropResume() {
  if (resuming_until) GiveUpSandbox();
  resuming_until.reset();
}

void Lifecycle::StartClock(absl::Duration left, absl::Time now) {
  state = v1::STATE_ACTIVE;
  time_left = left;
  expires_at = now + left;
  seen_at = now;
}

void Lifecycle::Pause(v1::Pause cause, absl::Duration left, absl::Time now) {
  state = v1::STATE_PAUSED;
  // With no time left it cannot resume by itself, and is as its owner asked for at its expiry.
  const bool at_expiry = cause == v1::PAUSE_BY_SERVER && left == absl::ZeroDuration();
  pause = at_expiry ? v1::PAUSE_BY_OWNER : cause;
  time_left = left;
  expires_at = std::clamp(now + left, bought_at + kKeepingTime, bought_at + kLongestKeeping);
  processes_kept = resumed_unasked = false;
}

void Lifecycle::SeeAlive(const v1::Observation& seen, absl::Time now) {
  unanswered_at.reset();
  silence = absl::ZeroDuration();
  if (state != v1::STATE_ACTIVE) return;
  expires_at = ExpiryAt(now);
  seen_at = now;
  saves.Observe(seen.packing(), now);
  const bool is_busy = rpc::FromProto(seen.quiet_for()) == absl::ZeroDuration();
  if (pause_on_expiry && is_busy) {
    // Its pause waits for a command in the foreground, and its spare time pays for that.
    const absl::Duration used = std::clamp(now - expires_at, absl::ZeroDuration(), spare);
    expires_at += used;
    spare -= used;
  }
  const absl::Duration overtime = now - expires_at;
  // Its executor never takes time back, and so knows nothing of a timeout that was shortened.
  if (spare > absl::ZeroDuration()) state = StateAt(now);
  if (overtime < kLongestOvertime) return;
  if (pause_on_expiry) {
    GiveUpSandbox();
    LoseSandbox(v1::PAUSE_SANDBOX_DIED, now);
    return;
  }
  // Its executor should have closed it by now.
  if (!is_busy || overtime >= kLongestBusyOvertime) state = v1::STATE_EXPIRED;
}

void Lifecycle::LoseSandbox(v1::Pause cause, absl::Time now) {
  placed = false;
  if (state != v1::STATE_ACTIVE) return;
  if (StateAt(now) == v1::STATE_EXPIRED) {
    state = v1::STATE_EXPIRED;
    return;
  }
  const absl::Duration left = now < ExpiryAt(now) ? expires_at - *seen_at : absl::ZeroDuration();
  Pause(saves.unsaved ? cause : v1::PAUSE_BY_SERVER, left, now);
}

}  // namespace tollbox::iam::sessions
