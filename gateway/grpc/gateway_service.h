#pragma once

#include "common/rpc/server.h"
#include "gateway/pipeline/pipeline.h"
#include "tollbox/gateway/v1/gateway.pb.h"

namespace tollbox::gateway {

// tollbox.gateway.v1.GatewayService.
class GatewayService {
 public:
  explicit GatewayService(Pipeline& pipeline) : pipeline_(pipeline) {}
  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<v1::RunJobResponse>> RunJob(v1::RunJobRequest request, rpc::Context& context);
  Task<absl::StatusOr<v1::ListOperationsResponse>> ListOperations(v1::ListOperationsRequest request,
                                                                  rpc::Context& context);
  Task<absl::StatusOr<v1::GetProofResponse>> GetProof(v1::GetProofRequest request,
                                                      rpc::Context& context);
  Task<absl::StatusOr<v1::GetCheckpointResponse>> GetCheckpoint(v1::GetCheckpointRequest request,
                                                                rpc::Context& context);

  Task<Answer<Reply>> Run(const v1::RunJobRequest& received, Origin origin);

  Pipeline& pipeline_;
};

}  // namespace tollbox::gateway
