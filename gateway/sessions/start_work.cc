#include "gateway/sessions/start_work.h"

#include "common/rpc/time.h"
#include "gateway/pipeline/one_shot.h"
#include "operations/sessions/sessions.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::gateway {

using namespace sandbox::v1;
using namespace session::v1;

namespace {

Answer<> CheckOwnEpoch(const Session& session, const Assignment& assignment) {
  if (session.epoch() <= assignment.attempt) return {};
  return Refuse(ProblemKind::kUnavailable, "in_progress",
                "A repeat of this request is starting the session. Send it again shortly.");
}

}  // namespace

Task<Outlook> StartWork::Foresee(const Request& request) {
  return sandboxes_.OutlookFor(request.caller, request.job);
}

Task<Answer<Session>> StartWork::Admit(const Assignment& assignment) const {
  AdmitSessionRequest request;
  request.set_session_id(assignment.job_id);
  request.set_epoch(assignment.attempt);
  *request.mutable_caller() = assignment.caller;
  request.set_label(assignment.request.call.arguments["wallet_address"].Text());
  auto admitted = co_await services_.iam.Ask<AdmitSessionResponse>(request);
  if (admitted && admitted->has_refusal()) {
    // The patrol may not yet have noticed that one of them is lost.
    co_await client_.Reconcile(std::vector(std::from_range, admitted->occupants()));
    admitted = co_await services_.iam.Ask<AdmitSessionResponse>(request);
  }
  CO_RETURN_IF_REFUSED(admitted);
  if (admitted->has_refusal()) co_return std::unexpected(admitted->refusal());
  CO_RETURN_IF_REFUSED(CheckOwnEpoch(admitted->session(), assignment));
  if (admitted->session().state() != STATE_STARTING)
    CO_RETURN_IF_REFUSED(CheckActive(admitted->session()));
  co_return admitted->session();
}

Task<Answer<Readiness>> StartWork::Reserve(const Assignment& assignment) {
  const Answer<Session> admitted = co_await Admit(assignment);
  CO_RETURN_IF_REFUSED(admitted);
  placement_.set_epoch(admitted->epoch());
  OpenSessionRequest request;
  request.set_session_id(assignment.job_id);
  request.set_epoch(admitted->epoch());
  request.set_image(assignment.request.job.command().image());
  *request.mutable_limits() = assignment.request.job.limits();
  *request.mutable_caller() = assignment.caller;
  *request.mutable_patience() = rpc::ToProto(assignment.queue_timeout);
  const absl::Duration timeout = assignment.queue_timeout + 2 * kCallTimeout;
  // An earlier attempt's sandbox would otherwise keep its place for all the time that was bought.
  const rpc::Client& executors = services_.executor.client();
  const rpc::Client first_choice = executors.At(admitted->executor());
  std::string* const replica = placement_.mutable_executor();
  auto opened = co_await first_choice.Call<OpenSessionResponse>(request, timeout, replica);
  if (!opened.ok() && !admitted->executor().empty()) {
    opened = co_await executors.Call<OpenSessionResponse>(request, timeout, replica);
  }
  if (!opened.ok()) {
    co_await Cancel(assignment);
    co_return std::unexpected(ExecutorProblem(services_.executor, request, opened.status()));
  }
  placement_.set_instance(opened->instance());
  isolation_ = opened->isolation();
  co_return Readiness::kReady;
}

// If this is lost, the place and the sandbox lapse in minutes.
Task<> StartWork::Cancel(const Assignment& assignment) {
  AbandonSessionRequest request;
  request.set_session_id(assignment.job_id);
  *request.mutable_placement() = placement_;
  auto abandoned = co_await services_.iam.Ask<AbandonSessionResponse>(request);
  if (abandoned) co_await client_.Reconcile(*abandoned->mutable_session());
}

Task<Answer<job::v1::Outcome>> StartWork::Run(const Assignment& assignment) {
  const std::string& image = assignment.request.job.command().image();
  ActivateSessionRequest activation;
  activation.set_session_id(assignment.job_id);
  activation.set_image(image.empty() ? "default" : image);
  *activation.mutable_placement() = placement_;
  *activation.mutable_ttl() = rpc::ToProto(operations::TimeBought(assignment.request.call));
  auto activated = co_await services_.iam.Ask<ActivateSessionResponse>(activation);
  CO_RETURN_IF_REFUSED(activated);
  session_ = activated->session();
  CO_RETURN_IF_REFUSED(CheckOwnEpoch(session_, assignment));
  // Its key may have gone while the payment was captured, and a dead session is no result.
  if (!CheckActive(session_)) co_await client_.Reconcile(session_);
  CO_RETURN_IF_REFUSED(CheckActive(session_));

  // Second, so that the sandbox outlasts the record, and an expiry is never taken for a loss.
  ReleaseSessionRequest release;
  release.set_session_id(assignment.job_id);
  release.set_job_id(assignment.job_id);
  *release.mutable_ttl() = activation.ttl();
  const Service executor = services_.executor.At(session_.executor());
  CO_RETURN_IF_REFUSED(co_await executor.Ask<ReleaseSessionResponse>(release));
  job::v1::Outcome outcome;
  *outcome.mutable_isolation() = *isolation_;
  co_return outcome;
}

operations::SessionFacts StartWork::session() const { return FactsOf(session_); }

Task<Answer<json::Object>> IssueSessionToken(const Service& iam, const Request&,
                                             std::string job_id) {
  IssueTokenRequest request;
  request.set_session_id(std::move(job_id));
  auto issued = co_await iam.Ask<IssueTokenResponse>(request);
  CO_RETURN_IF_REFUSED(issued);
  co_return json::Object{{"sessionToken", issued->token()}};
}

}  // namespace tollbox::gateway
