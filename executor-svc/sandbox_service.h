#pragma once

#include <absl/status/statusor.h>

#include "common/rpc/server/server.h"
#include "executor-svc/engine/files.h"
#include "executor-svc/executor.h"
#include "libs/crypto/crypto.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::executor {

// SandboxService, as sandbox.proto describes it.
class SandboxService {
 public:
  explicit SandboxService(Executor& executor) : executor_(executor) {}

  void AddTo(rpc::Server& server);

  Task<absl::StatusOr<sandbox::v1::OpenSessionResponse>> OpenSession(
      sandbox::v1::OpenSessionRequest request);
  Task<absl::StatusOr<sandbox::v1::RenewSessionsResponse>> RenewSessions(
      sandbox::v1::RenewSessionsRequest request);
  Task<absl::StatusOr<sandbox::v1::ReserveSessionResponse>> ReserveSession(
      sandbox::v1::ReserveSessionRequest request);
  Task<absl::StatusOr<sandbox::v1::ReleaseSessionResponse>> ReleaseSession(
      sandbox::v1::ReleaseSessionRequest request);
  Task<absl::StatusOr<sandbox::v1::CloseSessionResponse>> CloseSession(
      sandbox::v1::CloseSessionRequest request);
  Task<absl::StatusOr<sandbox::v1::StartCommandResponse>> StartCommand(
      sandbox::v1::StartCommandRequest request, rpc::Context& context);
  Task<absl::StatusOr<sandbox::v1::ReadCommandResponse>> ReadCommand(
      sandbox::v1::ReadCommandRequest request, rpc::Context& context);
  Task<absl::StatusOr<sandbox::v1::WriteFileResponse>> WriteFile(
      sandbox::v1::WriteFileRequest request, rpc::Reader<sandbox::v1::WriteFileRequest> rest);
  Task<absl::Status> ReadFile(sandbox::v1::ReadFileRequest request,
                              rpc::Writer<sandbox::v1::ReadFileResponse> out,
                              rpc::Context& context);

 private:
  Task<absl::Status> Receive(const workspace::Upload& upload,
                             const sandbox::v1::WriteFileRequest& first,
                             const rpc::Reader<sandbox::v1::WriteFileRequest>& rest);
  absl::StatusOr<std::shared_ptr<Session>> Find(const auto& request) {
    return executor_.sessions().Find(request.session_id());
  }

  Executor& executor_;
  const std::string instance_ = crypto::RandomUuid();
};

}  // namespace tollbox::executor
