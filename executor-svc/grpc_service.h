#pragma once

#include <absl/status/statusor.h>

#include "common/async/task.h"
#include "common/rpc/server.h"
#include "executor-svc/executor.h"
#include "tollbox/executor/v1/executor.pb.h"

namespace tollbox::executor {

// ExecutorService, as executor.proto describes it.
class GrpcService {
 public:
  explicit GrpcService(Executor& executor) : executor_(executor) {}

  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<v1::RunJobResponse>> RunJob(v1::RunJobRequest request, rpc::Context& context);
  Task<absl::StatusOr<v1::ReserveSandboxResponse>> ReserveSandbox(v1::ReserveSandboxRequest request,
                                                                  rpc::Context& context);
  Task<absl::StatusOr<v1::CancelReservationResponse>> CancelReservation(
      v1::CancelReservationRequest request);
  Task<absl::StatusOr<v1::DescribeSandboxesResponse>> DescribeSandboxes(
      v1::DescribeSandboxesRequest request);

  Executor& executor_;
};

}  // namespace tollbox::executor
