#include "executor-svc/sessions/handover.h"

#include "common/telemetry/log.h"

namespace tollbox::executor {
namespace {

constexpr absl::Duration kHandoverTime = absl::Minutes(2);
// Several rounds of a gateway's patrol. After that, none is left to save anything.
constexpr absl::Duration kLongestGatewaySilence = absl::Seconds(15);

}  // namespace

bool Handover::IsUnderWay() {
  if (!stopping_) stopping_.emplace();
  if (stopping_->Elapsed() < serving_time_ && sessions_.HasUnparked()) return true;
  const bool is_first = !sessions_.draining();
  sessions_.Drain();
  if (!sessions_.HasUnparked()) return false;
  if (is_first) log::Info("waiting for the gateways to save and pause the sessions");
  return sessions_.GatewaySilence() < kLongestGatewaySilence;
}

absl::Duration Handover::timeout() const { return serving_time_ + kHandoverTime; }

}  // namespace tollbox::executor
