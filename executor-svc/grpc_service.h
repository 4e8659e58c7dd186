#pragma once

#include <absl/status/statusor.h>

#include "common/async/task.h"
#include "common/rpc/server/server.h"
#include "executor-svc/executor.h"
#include "tollbox/executor/v1/executor.pb.h"
#include "tollbox/incident/v1/incident.pb.h"

namespace tollbox::executor {

// ExecutorService, ImageService and HaltService, as their .proto files describe them.
class GrpcService {
 public:
  explicit GrpcService(Executor& executor) : executor_(executor) {}

  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<v1::RunJobResponse>> RunJob(v1::RunJobRequest request, rpc::Context& context);
  Task<absl::Status> StreamJob(v1::StreamJobRequest request, rpc::Writer<v1::StreamJobResponse> out,
                               rpc::Context& context);
  Task<absl::StatusOr<v1::ReserveSandboxResponse>> ReserveSandbox(v1::ReserveSandboxRequest request,
                                                                  rpc::Context& context);
  Task<absl::StatusOr<v1::CancelReservationResponse>> CancelReservation(
      v1::CancelReservationRequest request);
  Task<absl::StatusOr<v1::DescribeSandboxesResponse>> DescribeSandboxes(
      v1::DescribeSandboxesRequest request);
  Task<absl::StatusOr<v1::BuildImageResponse>> BuildImage(v1::BuildImageRequest request);
  Task<absl::StatusOr<incident::v1::LocateResponse>> Locate(incident::v1::LocateRequest request);
  Task<absl::StatusOr<incident::v1::HaltJobResponse>> HaltJob(incident::v1::HaltJobRequest request);

  Executor& executor_;
};

}  // namespace tollbox::executor
