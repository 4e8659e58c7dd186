#include "gateway/sessions/client/patrol.h"

#include <atomic>

#include "common/async/when.h"
#include "common/telemetry/log.h"
#include "gateway/sessions/client/reconcile.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::gateway {
namespace {

using namespace session::v1;

constexpr absl::Duration kRoundInterval = absl::Seconds(1);
// Short, since an executor that is frozen holds up the next round for this long.
constexpr absl::Duration kRoundPatience = absl::Seconds(3);
// Each holds a chunk or two in memory.
constexpr int kSavesAtOnce = 16;
// So that they leave most of the store's threads to saves and resumes.
constexpr int kPurgesAtOnce = 4;
// A job can make its own save slow, and must not thereby hold up those of others.
constexpr absl::Duration kLongestTurn = absl::Seconds(5);

Task<absl::Status> Report(const Services& services, ReportSessionsRequest report,
                          absl::Duration patience) {
  co_return (co_await services.iam.client().Call<ReportSessionsResponse>(report, patience))
      .status();
}

// payment-svc keeps one refund for each job, so gateways may race and repeat.
Task<absl::Status> RefundUnusedTime(const Services& services, const UnusedTime& time,
                                    absl::Duration patience) {
  payment::v1::RefundRequest request;
  request.set_job_id(time.job_id());
  request.set_reason(payment::v1::REFUND_REASON_UNUSED_TIME);
  *request.mutable_unused() = time.unused();
  *request.mutable_bought() = time.bought();
  CO_RETURN_IF_ERROR(
      (co_await services.payment.client().Call<payment::v1::RefundResponse>(request, patience))
          .status());
  ReportSessionsRequest report;
  report.add_refunded_job_ids(time.job_id());
  co_return co_await Report(services, std::move(report), patience);
}

Task<absl::Status> CloseStray(const Services& services, const StraySandbox& stray,
                              absl::Duration patience) {
  sandbox::v1::SandboxName sandbox;
  sandbox.set_session_id(stray.session_id());
  sandbox.set_epoch(stray.placement().epoch());
  // Its executor is usually dead, which is no news.
  if (!co_await CloseSandbox(services, stray.placement().executor(), sandbox, patience))
    co_return absl::OkStatus();
  ReportSessionsRequest report;
  *report.add_closed_strays() = stray;
  co_return co_await Report(services, std::move(report), patience);
}

Task<> EmptyHolder(const SessionClient& client, std::string holder) {
  if (!(co_await client.archives().Sweep(holder)).ok()) co_return;
  ReportSessionsRequest report;
  report.add_emptied_holders(std::move(holder));
  (co_await Report(client.services(), std::move(report), kCallTimeout)).IgnoreError();
}

Task<> PauseEach(const SessionClient& client, std::span<Session> sessions,
                 std::atomic<size_t>& next) {
  for (size_t i = 0; (i = next++) < sessions.size();) {
    if (!CheckActive(sessions[i])) continue;
    if (const Answer<> saved = co_await client.Pause(sessions[i], PAUSE_BY_SERVER); !saved) {
      log::Warning("a session was not paused",
                   {{"session_id", sessions[i].id()}, {"cause", saved.error().code()}});
    }
  }
}

}  // namespace

Task<absl::Status> Patrol::Round(absl::Duration patience) {
  const Services& services = client_.services();
  CO_ASSIGN_OR_RETURN(const auto due, co_await services.iam.client().Call<PatrolSessionsResponse>(
                                          PatrolSessionsRequest(), patience));
  std::vector<Task<absl::Status>> errands;
  for (const UnusedTime& time : due.refunds())
    errands.push_back(RefundUnusedTime(services, time, patience));
  for (const StraySandbox& stray : due.strays())
    errands.push_back(CloseStray(services, stray, patience));
  const auto [findings, statuses] =
      co_await WhenAll(Reconcile(services, {std::from_range, due.sessions()}, patience),
                       WhenAll(std::move(errands)));
  for (const Finding& finding : findings) {
    if (finding.save) StartSave(finding.session, *finding.save);
  }
  chores_.Spawn(Purge({std::from_range, due.spent_holders()}));
  absl::Status status;
  for (const absl::Status& one : statuses) status.Update(one);
  co_return status;
}

void Patrol::PauseAll() {
  rounds_.reset();
  std::vector<Session> sessions = SyncWait(client_.List("")).value_or({});
  std::atomic<size_t> next = 0;
  std::vector<Task<>> pausers;
  pausers.reserve(kSavesAtOnce);
  for (int i = 0; i < kSavesAtOnce; ++i) pausers.push_back(PauseEach(client_, sessions, next));
  SyncWait(WhenAll(std::move(pausers)));
}

absl::Duration Patrol::Tick() {
  const absl::Status round = SyncWait(Round(kRoundPatience));
  if (!std::exchange(failing_, !round.ok()) && !round.ok()) {
    log::Warning("sessions and their refunds are held up", {{"cause", round}});
  }
  return kRoundInterval;
}

void Patrol::StartSave(const Session& session, Pause pause) {
  {
    const absl::Time now = absl::Now();
    const auto has_turn = [&](absl::Time began) { return now < began + kLongestTurn; };
    const absl::MutexLock lock(mutex_);
    if (std::ranges::count_if(saving_ | std::views::values, has_turn) >= kSavesAtOnce ||
        !saving_.emplace(session.id(), now).second) {
      return;
    }
  }
  chores_.Spawn(Save(session, pause));
}

Task<> Patrol::Purge(std::vector<std::string> holders) {
  if (++purges_ > kPurgesAtOnce) holders.clear();
  for (const std::string& holder : holders) co_await EmptyHolder(client_, holder);
  --purges_;
}

// A failure is counted, and the save falls due again.
Task<> Patrol::Save(Session session, Pause pause) {
  const std::string id = session.id();
  static_cast<void>(co_await client_.Save(session, pause));
  const absl::MutexLock lock(mutex_);
  saving_.erase(id);
}

}  // namespace tollbox::gateway
