#include "executor-svc/grpc_service.h"

#include <algorithm>

#include "common/rpc/time.h"

namespace tollbox::executor {
namespace {

// The most that a request can wait in the queue, or keep a slot idle.
constexpr absl::Duration kMaxQueueTime = absl::Hours(1);

template <typename Request>
JobRequest ToJobRequest(Request& request, const rpc::Context& context) {
  return {.job_id = request.job_id(),
          .job = std::move(*request.mutable_job()),
          .caller = request.caller(),
          .queue_timeout = std::min(rpc::FromProto(request.queue_timeout()), kMaxQueueTime),
          .cancelled = context.cancelled};
}

// A reader that has gone has cancelled the job too, so a failed write needs no answer.
Task<> SendOutput(const rpc::Writer<v1::StreamJobResponse>& writer, std::string_view out,
                  std::string_view err) {
  v1::StreamJobResponse piece;
  piece.set_standard_output(out);
  piece.set_standard_error(err);
  co_await writer.Write(piece);
}

}  // namespace

void GrpcService::AddTo(rpc::Server& server) {
  server.Handle(*this, &GrpcService::RunJob, &GrpcService::StreamJob, &GrpcService::ReserveSandbox,
                &GrpcService::CancelReservation, &GrpcService::DescribeSandboxes,
                &GrpcService::BuildImage, &GrpcService::Locate, &GrpcService::HaltJob);
}

Task<absl::StatusOr<v1::RunJobResponse>> GrpcService::RunJob(v1::RunJobRequest request,
                                                             rpc::Context& context) {
  v1::RunJobResponse response;
  CO_ASSIGN_OR_RETURN(
      *response.mutable_outcome(),
      co_await executor_.Run(ToJobRequest(request, context), request.reservation_id()));
  co_return response;
}

Task<absl::Status> GrpcService::StreamJob(v1::StreamJobRequest request,
                                          rpc::Writer<v1::StreamJobResponse> out,
                                          rpc::Context& context) {
  bool started = false;
  JobRequest order = ToJobRequest(*request.mutable_run(), context);
  order.listener = [&](std::string_view output, std::string_view errors) {
    started = true;
    return SendOutput(out, output, errors);
  };
  v1::StreamJobResponse last;
  CO_ASSIGN_OR_RETURN(*last.mutable_outcome(),
                      co_await executor_.Run(std::move(order), request.run().reservation_id()));
  // A built-in tool and rejected code start no command.
  if (!started) co_await SendOutput(out, "", "");
  co_await out.Write(last);
  co_return absl::OkStatus();
}

Task<absl::StatusOr<v1::ReserveSandboxResponse>> GrpcService::ReserveSandbox(
    v1::ReserveSandboxRequest request, rpc::Context& context) {
  const absl::Duration ttl = std::min(rpc::FromProto(request.ttl()), kMaxQueueTime);
  co_return co_await executor_.Reserve(ToJobRequest(request, context), ttl);
}

Task<absl::StatusOr<v1::CancelReservationResponse>> GrpcService::CancelReservation(
    v1::CancelReservationRequest request) {
  executor_.CancelReservation(request.reservation_id());
  co_return v1::CancelReservationResponse();
}

Task<absl::StatusOr<v1::DescribeSandboxesResponse>> GrpcService::DescribeSandboxes(
    v1::DescribeSandboxesRequest request) {
  co_return executor_.Describe(request.caller(), request.destination());
}

Task<absl::StatusOr<v1::BuildImageResponse>> GrpcService::BuildImage(
    v1::BuildImageRequest request) {
  CO_RETURN_IF_ERROR(executor_.images().Build(request.name()));
  co_return v1::BuildImageResponse();
}

Task<absl::StatusOr<incident::v1::LocateResponse>> GrpcService::Locate(
    incident::v1::LocateRequest) {
  co_return incident::v1::LocateResponse();
}

Task<absl::StatusOr<incident::v1::HaltJobResponse>> GrpcService::HaltJob(
    incident::v1::HaltJobRequest request) {
  executor_.Halt(request.job_id(), request.kill());
  co_return incident::v1::HaltJobResponse();
}

}  // namespace tollbox::executor
