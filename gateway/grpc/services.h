#pragma once

#include "common/rpc/server/server.h"
#include "gateway/sessions/sessions.h"
#include "tollbox/gateway/v1/gateway.pb.h"

namespace tollbox::gateway {

// tollbox.gateway.v1.GatewayService.
class GatewayService {
 public:
  GatewayService(Pipeline& pipeline, Sessions& sessions)
      : pipeline_(pipeline), sessions_(sessions) {}
  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<v1::RunJobResponse>> RunJob(v1::RunJobRequest request, rpc::Context& context);
  Task<absl::Status> StreamJob(v1::StreamJobRequest request, rpc::Writer<v1::StreamJobResponse> out,
                               rpc::Context& context);
  Task<absl::StatusOr<v1::ListOperationsResponse>> ListOperations(v1::ListOperationsRequest request,
                                                                  rpc::Context& context);
  Task<absl::StatusOr<v1::GetProofResponse>> GetProof(v1::GetProofRequest request,
                                                      rpc::Context& context);
  Task<absl::StatusOr<v1::GetCheckpointResponse>> GetCheckpoint(v1::GetCheckpointRequest request,
                                                                rpc::Context& context);

  // Gives a request that is yet to be qualified.
  Task<Answer<Request>> Read(const v1::RunJobRequest& received, Origin origin);
  Task<Answer<Reply>> Run(SessionRef session, Request request);

  Pipeline& pipeline_;
  Sessions& sessions_;
};

// tollbox.gateway.v1.SessionService.
class SessionService {
 public:
  SessionService(const Pipeline& pipeline, Sessions& sessions)
      : pipeline_(pipeline), sessions_(sessions) {}
  void AddTo(rpc::Server& server);

 private:
  // Identifies the caller, and turns a refusal into a status.
  template <typename Request, typename Response>
  Task<absl::StatusOr<Response>> Handle(Request request, rpc::Context& context);
  Task<absl::Status> FollowCommand(v1::FollowCommandRequest request,
                                   rpc::Writer<v1::FollowCommandResponse> out,
                                   rpc::Context& context);
  Task<absl::Status> ReadSnapshot(v1::ReadSnapshotRequest request,
                                  rpc::Writer<v1::ReadSnapshotResponse> out, rpc::Context& context);

  const Pipeline& pipeline_;
  Sessions& sessions_;
};

}  // namespace tollbox::gateway
