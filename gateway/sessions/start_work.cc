#include "gateway/sessions/start_work.h"

#include "common/rpc/time.h"
#include "gateway/pipeline/one_shot.h"
#include "operations/sessions/sessions.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::gateway {

using namespace sandbox::v1;
using namespace session::v1;

Task<Outlook> StartWork::Foresee(const Request& request) {
  return sandboxes_.OutlookFor(request.caller, request.job);
}

Task<Answer<>> StartWork::Admit(const Assignment& assignment) const {
  AdmitSessionRequest request;
  request.set_session_id(assignment.job_id);
  *request.mutable_caller() = assignment.caller;
  request.set_label(assignment.request.call.arguments["wallet_address"].Text());
  auto admitted = co_await services_.iam.Ask<AdmitSessionResponse>(request);
  CO_RETURN_IF_REFUSED(admitted);
  if (!admitted->has_refusal()) co_return {};

  // Some places may be held by sessions whose loss nobody has noticed.
  for (Session& occupant : *admitted->mutable_occupants()) {
    if (occupant.state() == STATE_KILLED) {
      static_cast<void>(co_await directory_.End(occupant.id(), STATE_KILLED));
    }
    static_cast<void>(co_await directory_.Check(occupant));
  }
  admitted = co_await services_.iam.Ask<AdmitSessionResponse>(request);
  CO_RETURN_IF_REFUSED(admitted);
  if (admitted->has_refusal()) co_return std::unexpected(admitted->refusal());
  co_return {};
}

Task<Answer<Session>> StartWork::Recorded(const Assignment& assignment) const {
  FindSessionRequest request;
  request.set_session_id(assignment.job_id);
  auto found = co_await services_.iam.Ask<FindSessionResponse>(request);
  CO_RETURN_IF_REFUSED(found);
  co_return found->session();
}

Task<> StartWork::CloseOwnSandbox(const Assignment& assignment) const {
  if (!isolation_) co_return;
  CloseSessionRequest request;
  request.set_session_id(assignment.job_id);
  const Service executor = services_.executor.At(replica_);
  static_cast<void>(co_await executor.Ask<CloseSessionResponse>(request));
}

Task<Answer<Readiness>> StartWork::Reserve(const Assignment& assignment) {
  CO_RETURN_IF_REFUSED(co_await Admit(assignment));
  const Answer<Session> earlier = co_await Recorded(assignment);
  CO_RETURN_IF_REFUSED(earlier);
  OpenSessionRequest request;
  request.set_session_id(assignment.job_id);
  request.set_image(assignment.request.job.command().image());
  *request.mutable_limits() = assignment.request.job.limits();
  *request.mutable_caller() = assignment.caller;
  *request.mutable_patience() = rpc::ToProto(assignment.queue_timeout);
  const absl::Duration timeout = assignment.queue_timeout + 2 * kCallTimeout;
  // An earlier attempt's sandbox would otherwise keep its place for all the time that was bought.
  const rpc::Client first_choice = services_.executor.client().At(earlier->executor());
  auto opened = co_await first_choice.Call<OpenSessionResponse>(request, timeout, &replica_);
  if (!opened.ok() && !earlier->executor().empty()) {
    opened =
        co_await services_.executor.client().Call<OpenSessionResponse>(request, timeout, &replica_);
  }
  if (!opened.ok()) {
    co_await Cancel(assignment);
    co_return std::unexpected(ExecutorProblem(services_.executor, request, opened.status()));
  }
  isolation_ = opened->isolation();
  co_return Readiness::kReady;
}

Task<> StartWork::Cancel(const Assignment& assignment) {
  // If in doubt, do nothing: a place and a sandbox that were only reserved lapse in minutes.
  const Answer<Session> recorded = co_await Recorded(assignment);
  if (!recorded) co_return;
  // This attempt has not activated it, so an active one is a later attempt's, and is paid for.
  const bool is_active = recorded->state() == STATE_ACTIVE;
  if (!is_active) static_cast<void>(co_await directory_.End(assignment.job_id, STATE_STOPPED));
  if (!is_active || recorded->executor() != replica_) co_await CloseOwnSandbox(assignment);
}

Task<Answer<job::v1::Outcome>> StartWork::Run(const Assignment& assignment) {
  if (!isolation_) CO_RETURN_IF_REFUSED(co_await Reserve(assignment));
  const std::string& image = assignment.request.job.command().image();
  ActivateSessionRequest activation;
  activation.set_session_id(assignment.job_id);
  activation.set_image(image.empty() ? "default" : image);
  activation.set_executor(replica_);
  *activation.mutable_ttl() = rpc::ToProto(operations::TimeBought(assignment.request.call));
  auto activated = co_await services_.iam.Ask<ActivateSessionResponse>(activation);
  CO_RETURN_IF_REFUSED(activated);
  session_ = activated->session();
  // Another attempt got there first, and only the recorded sandbox can be reached.
  if (session_.executor() != replica_) {
    co_await CloseOwnSandbox(assignment);
    replica_ = session_.executor();
  }
  // Its key may have gone while the payment was captured, and a dead session is no result.
  if (session_.state() != STATE_ACTIVE) {
    static_cast<void>(co_await directory_.End(session_.id(), STATE_KILLED));
    CO_RETURN_IF_REFUSED(CheckActive(session_));
  }

  // Second, so that the sandbox outlasts the record, and an expiry is never taken for a loss.
  ReleaseSessionRequest release;
  release.set_session_id(assignment.job_id);
  release.set_job_id(assignment.job_id);
  *release.mutable_ttl() = activation.ttl();
  const Service executor = services_.executor.At(replica_);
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
