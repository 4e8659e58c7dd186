#include "gateway/services/enforcer.h"

#include <absl/time/clock.h>

#include "common/async/when.h"
#include "common/telemetry/log.h"
#include "tollbox/incident/v1/incident.pb.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::gateway {
namespace {

using namespace incident::v1;

constexpr absl::Duration kRoundInterval = absl::Seconds(1);
// Short, since an executor that is frozen holds up the next round for this long.
constexpr absl::Duration kRoundPatience = absl::Seconds(2);

}  // namespace

void Watch::RunsAt(Service executor) {
  const absl::MutexLock lock(mutex_);
  executor_ = std::move(executor);
}

Answer<> Watch::Check() const {
  const absl::MutexLock lock(mutex_);
  if (refusal_) return std::unexpected(*refusal_);
  return {};
}

Task<> Watch::Obey(std::optional<Problem> refusal, bool kill, absl::Duration patience) {
  mutex_.lock();
  const bool is_news = refusal && !refusal_;
  refusal_ = refusal;
  const std::optional<Service> executor = refusal ? executor_ : std::nullopt;
  mutex_.unlock();
  if (is_news && kill) log::Info("ending a job", {{"job_id", job_id_}, {"cause", refusal->code()}});
  if (!executor) co_return;

  // In a session this ends only the command: the session may be another caller's, who keeps it.
  HaltJobRequest request;
  request.set_job_id(job_id_);
  request.set_kill(kill);
  (co_await executor->client().Call<HaltJobResponse>(request, patience)).IgnoreError();
}

std::shared_ptr<Watch> Enforcer::Begin(std::string job_id, job::v1::Caller caller,
                                       std::string operation) {
  auto watch = std::make_shared<Watch>(std::move(job_id), std::move(caller), std::move(operation));
  const absl::MutexLock lock(mutex_);
  watches_.push_back(watch);
  return watch;
}

std::vector<std::shared_ptr<Watch>> Enforcer::Watched() {
  std::vector<std::shared_ptr<Watch>> watched;
  const absl::MutexLock lock(mutex_);
  for (const std::weak_ptr<Watch>& known : watches_) {
    if (std::shared_ptr<Watch> watch = known.lock()) watched.push_back(std::move(watch));
  }
  watches_.assign(watched.begin(), watched.end());
  return watched;
}

std::optional<Problem> Enforcer::Paused(const std::string& operation) const {
  const absl::MutexLock lock(mutex_);
  const auto found = paused_.find(operation);
  return found == paused_.end() ? std::nullopt : std::optional(found->second);
}

Task<Answer<>> Enforcer::Screen(job::v1::Caller caller, std::string operation) const {
  ScreenRequest request;
  *request.mutable_call()->mutable_caller() = std::move(caller);
  request.mutable_call()->set_operation(std::move(operation));
  auto screened = co_await services_.iam.Ask<ScreenResponse>(request);
  CO_RETURN_IF_REFUSED(screened);
  if (screened->verdict().has_refusal()) co_return std::unexpected(screened->verdict().refusal());
  co_return {};
}

Task<absl::Status> Enforcer::Patrol(absl::Duration patience) {
  const std::vector<std::shared_ptr<Watch>> watched = Watched();
  PatrolRequest request;
  for (const std::shared_ptr<Watch>& watch : watched) {
    Call& call = *request.add_calls();
    *call.mutable_caller() = watch->caller_;
    call.set_operation(watch->operation_);
  }
  const int64_t round = ++rounds_begun_;
  const rpc::Client& iam = services_.iam.client();
  CO_ASSIGN_OR_RETURN(const auto news, co_await iam.Call<PatrolResponse>(request, patience));
  if (const absl::MutexLock lock(mutex_); round > newest_round_heard_) {
    newest_round_heard_ = round;
    paused_ = {news.paused().begin(), news.paused().end()};
  }

  std::vector<Task<>> tasks;
  for (const auto& [watch, verdict] : std::views::zip(watched, news.verdicts())) {
    const auto refusal = verdict.has_refusal() ? std::optional(verdict.refusal()) : std::nullopt;
    tasks.push_back(watch->Obey(refusal, verdict.kill(), patience));
  }
  co_await WhenAll(std::move(tasks));
  co_return absl::OkStatus();
}

absl::Duration Enforcer::MakeRound() {
  const absl::Time next = absl::Now() + kRoundInterval;
  const absl::Status made = SyncWait(Patrol(kRoundPatience));
  if (!std::exchange(failing_, !made.ok()) && !made.ok()) {
    log::Warning("cannot learn which jobs must stop", {{"cause", made}});
  }
  return std::clamp(next - absl::Now(), absl::ZeroDuration(), kRoundInterval);
}

}  // namespace tollbox::gateway
