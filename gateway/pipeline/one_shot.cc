#include "gateway/pipeline/one_shot.h"

#include "common/rpc/time.h"
#include "gateway/request/feed.h"
#include "tollbox/incident/v1/incident.pb.h"

namespace tollbox::gateway {
namespace {

using namespace executor::v1;

template <typename Order>
Order OrderFor(const Assignment& assignment) {
  Order order;
  order.set_job_id(assignment.job_id);
  *order.mutable_caller() = assignment.caller;
  *order.mutable_queue_timeout() = rpc::ToProto(assignment.queue_timeout);
  job::v1::Job& job = *order.mutable_job() = assignment.request.job;
  // The outlook may be out of date, and a job must not get a network that it was not paid first
  // for.
  if (job.has_command() && !assignment.network) job.mutable_command()->set_forbid_network(true);
  return order;
}

Task<absl::StatusOr<RunJobResponse>> RunLive(const Service& executor, const RunJobRequest& order,
                                             absl::Duration timeout, const Assignment& assignment) {
  StreamJobRequest request;
  *request.mutable_run() = order;
  rpc::Stream stream = co_await executor.client().Open<StreamJobResponse>(request, timeout);
  stream.EndWrites();
  Feed& feed = *assignment.request.feed;
  RunJobResponse ran;
  StreamJobResponse message;
  for (bool started = false; co_await stream.Read(message); started = true) {
    if (!started) feed.Push(Feed::Started{assignment.job_id, assignment.reply_headers});
    feed.PushOutput(message.standard_output(), message.standard_error());
    if (message.has_outcome()) *ran.mutable_outcome() = std::move(*message.mutable_outcome());
  }
  CO_RETURN_IF_ERROR(co_await stream.Finish());
  co_return ran;
}

}  // namespace

Task<Answer<Readiness>> OneShot::Reserve(const Assignment& assignment) {
  auto request = OrderFor<ReserveSandboxRequest>(assignment);
  *request.mutable_ttl() = rpc::ToProto(2 * kCallTimeout);
  auto reserved = co_await executor_.client().Call<ReserveSandboxResponse>(
      request, assignment.queue_timeout + kCallTimeout, &replica_);
  if (!reserved.ok()) {
    co_return std::unexpected(ExecutorProblem(executor_, request, reserved.status()));
  }
  reservation_id_ = reserved->reservation_id();
  co_return reserved->rejected() ? Readiness::kRejected : Readiness::kReady;
}

Task<> OneShot::Cancel(const Assignment&) {
  CancelReservationRequest request;
  request.set_reservation_id(reservation_id_);
  const Service holder = executor_.At(replica_);
  static_cast<void>(co_await holder.Ask<CancelReservationResponse>(request));
}

Task<Answer<job::v1::Outcome>> OneShot::Run(const Assignment& assignment) {
  auto request = OrderFor<RunJobRequest>(assignment);
  request.set_reservation_id(reservation_id_);
  const absl::Duration run_time = rpc::FromProto(request.job().limits().wall_time());
  // To halt a job, one must know its replica before that answers. A tool ends soon by itself.
  const bool sandboxed = request.job().has_command();
  if (sandboxed && replica_.empty()) {
    CO_RETURN_IF_REFUSED(co_await executor_.Ask<incident::v1::LocateResponse>(
        incident::v1::LocateRequest(), kCallTimeout, &replica_));
  }
  const Service holder = executor_.At(replica_);
  if (sandboxed) assignment.watch.RunsAt(holder);
  const absl::Duration timeout = assignment.queue_timeout + run_time + kCallTimeout;
  auto ran =
      co_await (assignment.request.feed ? RunLive(holder, request, timeout, assignment)
                                        : holder.client().Call<RunJobResponse>(request, timeout));
  may_have_started_ =
      !absl::IsInvalidArgument(ran.status()) && !absl::IsResourceExhausted(ran.status());
  if (!ran.ok()) co_return std::unexpected(ExecutorProblem(executor_, request, ran.status()));
  co_return std::move(*ran->mutable_outcome());
}

Problem ExecutorProblem(const Service& executor, const google::protobuf::Message& request,
                        const absl::Status& status) {
  if (absl::IsInvalidArgument(status))
    return MakeProblem(ProblemKind::kInvalid, "invalid_request", status.message());
  return executor.Broken(request, status);
}

}  // namespace tollbox::gateway
