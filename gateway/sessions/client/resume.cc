#include "common/async/when.h"
#include "common/rpc/time.h"
#include "gateway/sessions/client/reconcile.h"
#include "gateway/sessions/client/session_client.h"

namespace tollbox::gateway {
namespace {

using namespace sandbox::v1;
using namespace session::v1;

// The executors take turns, and one may be full or draining while the next is not.
constexpr int kOpeningTries = 3;
constexpr absl::Duration kImagePatience = absl::Seconds(20);
constexpr absl::Duration kThawTimeout = absl::Seconds(5);
constexpr absl::Duration kClaimInterval = absl::Seconds(4);

OpenSessionRequest OpeningOf(const Session& session) {
  OpenSessionRequest request;
  *request.mutable_sandbox() = NameOf(session);
  request.set_image(session.image());
  *request.mutable_limits() = session.terms().limits();
  request.set_files_apart(session.terms().files_apart());
  *request.mutable_caller() = session.owner();
  if (session.terms().forbid_network())
    request.mutable_caller()->set_network(job::v1::NETWORK_PERMISSION_DENIED);
  return request;
}

// A claim lapses soon, so that a gateway's death does not hold up the session.
Task<> KeepClaim(const Service& iam, const Session& session, std::stop_token done) {
  ReportSessionsRequest report;
  Observation& observation = *report.add_observations();
  observation.set_session_id(session.id());
  observation.set_epoch(session.epoch());
  observation.set_sandbox(SANDBOX_STATE_ALIVE);
  for (co_await Sleep(kClaimInterval, done); !done.stop_requested();
       co_await Sleep(kClaimInterval, done)) {
    (co_await iam.client().Call<ReportSessionsResponse>(report, kClaimInterval)).IgnoreError();
  }
}

}  // namespace

Task<Answer<>> SessionClient::Wake(Session& session) const {
  if (ResumesUnasked(session)) CO_RETURN_IF_REFUSED(co_await Resume(session, /*by_owner=*/false));
  co_return CheckActive(session);
}

Task<Answer<>> SessionClient::Resume(Session& session, bool by_owner) const {
  return UntilSettled([this, &session, by_owner] { return TryResume(session, by_owner); });
}

Task<Answer<>> SessionClient::TryResume(Session& session, bool by_owner) const {
  BeginResumeRequest begin;
  begin.set_session_id(session.id());
  begin.set_by_owner(by_owner);
  auto begun = co_await services_.iam.Ask<BeginResumeResponse>(begin);
  CO_RETURN_IF_REFUSED(begun);
  session = begun->session();
  if (begun->has_refusal()) co_return std::unexpected(begun->refusal());

  if (begun->begun()) {
    FinishResumeRequest finish;
    finish.set_session_id(session.id());
    finish.set_by_owner(by_owner);
    finish.mutable_placement()->set_epoch(session.epoch());
    const std::stop_source done;
    const absl::Status placed =
        std::get<0>(co_await WhenAny(done, PlaceAgain(session, begun->manifest(), finish),
                                     KeepClaim(services_.iam, session, done.get_token())));
    finish.set_unreadable(IsStoreFailure(placed));
    auto finished = co_await services_.iam.Ask<FinishResumeResponse>(finish);
    CO_RETURN_IF_REFUSED(finished);
    session = finished->session();
    if (IsStoreFailure(placed) || absl::IsOutOfRange(placed)) {
      co_return std::unexpected(co_await Explain(session, finish, placed));
    }
    if (!placed.ok())
      co_return std::unexpected(services_.executor.Broken(OpenSessionRequest(), placed));
    co_await Reconcile(session);
  }
  const bool is_due = by_owner ? session.state() == STATE_PAUSED : ResumesUnasked(session);
  co_return is_due ? std::unexpected(Moving()) : CheckActive(session);
}

Task<absl::Status> SessionClient::PlaceAgain(const Session& session, const Manifest& files,
                                             FinishResumeRequest& finish) const {
  Placement placement = finish.placement();
  if (session.sandbox_plan() == SANDBOX_PLAN_PARK) {
    OpenSessionRequest thaw = OpeningOf(session);
    thaw.set_frozen_in_instance(session.instance());
    const Service executor = ExecutorOf(session);
    const auto thawed = co_await executor.client().Call<OpenSessionResponse>(thaw, kThawTimeout);
    finish.set_processes_kept(thawed.ok());
    if (thawed.ok()) *finish.mutable_isolation() = thawed->isolation();
  }
  if (finish.processes_kept()) {
    placement.set_executor(session.executor());
    placement.set_instance(session.instance());
  } else {
    CO_ASSIGN_OR_RETURN(*finish.mutable_isolation(),
                        co_await Place(session, files, kImagePatience, placement));
  }
  *finish.mutable_placement() = std::move(placement);
  co_return absl::OkStatus();
}

Task<absl::StatusOr<job::v1::Isolation>> SessionClient::Place(const Session& session,
                                                              const Manifest& files,
                                                              absl::Duration patience,
                                                              Placement& placement) const {
  OpenSessionRequest request = OpeningOf(session);
  *request.mutable_patience() = rpc::ToProto(patience);
  absl::StatusOr<OpenSessionResponse> opened;
  rpc::Client choice = services_.executor.client().At(placement.executor());
  for (int tries = 1;; ++tries, choice = services_.executor.client()) {
    opened = co_await choice.Call<OpenSessionResponse>(request, patience + 2 * kCallTimeout,
                                                       placement.mutable_executor());
    const bool is_slow = absl::IsDeadlineExceeded(opened.status());
    if (opened.ok() || is_slow || tries == kOpeningTries) break;
    *request.mutable_patience() = rpc::ToProto(absl::ZeroDuration());
  }
  CO_RETURN_IF_ERROR(opened.status());
  placement.set_instance(opened->instance());
  const absl::Status unpacked = co_await archives_.Unpack(
      services_.executor.At(placement.executor()), request.sandbox(), files);
  if (unpacked.ok()) co_return opened->isolation();
  co_await CloseSandbox(services_, placement.executor(), request.sandbox());
  co_return unpacked;
}

}  // namespace tollbox::gateway
