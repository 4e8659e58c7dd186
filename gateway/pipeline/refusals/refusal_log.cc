#include "gateway/pipeline/refusals/refusal_log.h"

#include "gateway/overload/address.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::gateway {
namespace {

// The refusal stands whether or not the ledger answers, so it does not wait long.
constexpr absl::Duration kAppendTimeout = absl::Seconds(5);

std::string NameOf(const job::v1::Caller& caller) {
  if (!caller.key_id().empty()) return caller.key_id();
  return caller.payer().empty() ? ClientNetworkOf(caller.address()) : caller.payer();
}

}  // namespace

std::optional<int64_t> EventBudget::Take(const std::string& caller, absl::Time now) {
  const absl::MutexLock lock(mutex_);
  if (const int64_t minute = absl::ToUnixSeconds(now) / 60; minute > minute_) {
    minute_ = minute;
    taken_ = 0;
    taken_by_.clear();
  }
  if (taken_ >= kPerMinute || taken_by_[caller] >= kPerCallerPerMinute) {
    ++omitted_;
    return std::nullopt;
  }
  ++taken_;
  ++taken_by_[caller];
  return std::exchange(omitted_, 0);
}

void EventBudget::Omit(int64_t count) {
  const absl::MutexLock lock(mutex_);
  omitted_ += count;
}

Task<Problem> RefusalLog::Record(Refusal refusal, Problem problem) {
  // The log has the pause itself, and a call that meets it is neither denied nor failed.
  if (problem.code() == "paused") co_return problem;
  const bool is_fault = !IsCallersFault(problem);
  EventBudget& budget = is_fault ? faults_ : denials_;
  const std::optional<int64_t> omitted = budget.Take(NameOf(refusal.caller), absl::Now());
  if (!omitted) co_return problem;

  ledger::v1::AppendEventRequest event;
  event.set_event_id(crypto::RandomUuid());
  *event.mutable_caller() = refusal.caller;
  event.set_request_id(refusal.request_id);
  event.set_job_id(refusal.job_id);
  ledger::v1::Refusal& entry = is_fault ? *event.mutable_fault() : *event.mutable_denial();
  entry.set_operation(refusal.operation);
  entry.set_code(problem.code());
  *entry.mutable_decision() = std::move(refusal.grounds);
  entry.set_omitted_before(*omitted);
  const auto appended =
      co_await ledger_.Ask<ledger::v1::AppendEventResponse>(event, kAppendTimeout);
  if (!appended) {
    budget.Omit(*omitted + 1);
    co_return problem;
  }
  json::Value fields = json::Parse(problem.fields_json()).value_or(json::Value());
  fields.Set("proofHash", crypto::ToHex(appended->proof_hash()));
  problem.set_fields_json(json::Write(fields));
  co_return problem;
}

}  // namespace tollbox::gateway
