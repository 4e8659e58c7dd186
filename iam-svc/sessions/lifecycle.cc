#include "iam-svc/sessions/lifecycle.h"

#include <algorithm>

namespace tollbox::iam::sessions {
namespace {

// A command in the foreground may keep a sandbox past its session's expiry.
constexpr absl::Duration kLongestOvertime = absl::Hours(1);

}  // namespace

absl::Duration Purchase::UnusedAt(absl::Time lost_at) const {
  return end - std::clamp(lost_at, start, end);
}

void Lifecycle::Admit(int64_t new_epoch, absl::Time now) {
  if (new_epoch <= epoch || delivered || lost_at) return;
  state = v1::STATE_STARTING;
  epoch = new_epoch;
  expires_at = now + kStartingTime;
  closed = false;
  silent_since.reset();
}

std::optional<Purchase> Lifecycle::Activate(const v1::Placement& placement, absl::Duration ttl,
                                            absl::Time now) {
  if (state != v1::STATE_STARTING || placement.epoch() != epoch) return std::nullopt;
  Place(placement);
  state = v1::STATE_ACTIVE;
  seen_at = now;
  expires_at = now + ttl;
  return Purchase{now, expires_at};
}

std::optional<Purchase> Lifecycle::Extend(absl::Duration ttl, absl::Time now) {
  if (state != v1::STATE_ACTIVE) return std::nullopt;
  // It may have expired while the payment was captured.
  const absl::Time start = std::max(expires_at, now);
  expires_at = start + ttl;
  delivered = true;
  return Purchase{start, expires_at};
}

void Lifecycle::Abandon(const v1::Placement& placement, absl::Time now) {
  if (state != v1::STATE_STARTING || placement.epoch() != epoch) return;
  if (!placement.instance().empty()) Place(placement);
  // If an earlier attempt activated it, it is paid for, and we have taken that time away.
  lost_at = seen_at;
  state = lost_at ? v1::STATE_LOST : v1::STATE_STOPPED;
  expires_at = now;
  closed = instance.empty();
}

void Lifecycle::Lapse(absl::Time now) {
  v1::Placement nowhere;
  nowhere.set_epoch(epoch);
  if (now >= expires_at) Abandon(nowhere, now);
}

void Lifecycle::End(v1::State cause, absl::Time now) {
  if (state == v1::STATE_ACTIVE) state = now < expires_at ? cause : v1::STATE_EXPIRED;
}

void Lifecycle::Observe(int64_t observed_epoch, v1::SandboxState sandbox, absl::Time now) {
  if (observed_epoch != epoch || Plan() == v1::SANDBOX_PLAN_UNSPECIFIED) return;
  switch (sandbox) {
    case v1::SANDBOX_STATE_ALIVE:
      if (state == v1::STATE_ACTIVE) seen_at = now;
      silent_since.reset();
      break;
    case v1::SANDBOX_STATE_ENDED:
      End(v1::STATE_LOST, now);
      silent_since.reset();
      closed = true;
      break;
    case v1::SANDBOX_STATE_LOST:
      // A caller who gave up on a silent executor had lost the session by then.
      if (state == v1::STATE_ACTIVE || silent_since) Lose();
      closed = true;
      break;
    default:
      if (state == v1::STATE_ACTIVE && !silent_since) silent_since = now;
      if (silent_since && now - *silent_since >= kLongestSilence) Lose();
      // Its executor may come back, and must then close it. In the end it does so by itself.
      closed = !silent_since && now >= expires_at + kLongestOvertime;
  }
}

v1::State Lifecycle::StateAt(absl::Time now) const {
  return state == v1::STATE_ACTIVE && now >= expires_at ? v1::STATE_EXPIRED : state;
}

v1::SandboxPlan Lifecycle::Plan() const {
  if (closed || state == v1::STATE_STARTING) return v1::SANDBOX_PLAN_UNSPECIFIED;
  return state == v1::STATE_ACTIVE ? v1::SANDBOX_PLAN_KEEP : v1::SANDBOX_PLAN_CLOSE;
}

void Lifecycle::Place(const v1::Placement& placement) {
  executor = placement.executor();
  instance = placement.instance();
}

void Lifecycle::Lose() {
  if (*seen_at < expires_at) lost_at = seen_at;
  if (state == v1::STATE_ACTIVE) state = lost_at ? v1::STATE_LOST : v1::STATE_EXPIRED;
  silent_since.reset();
}

}  // namespace tollbox::iam::sessions
