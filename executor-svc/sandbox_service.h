#pragma once

#include <absl/status/statusor.h>

#include "common/rpc/server/server.h"
#include "executor-svc/executor.h"
#include "libs/crypto/crypto.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::executor {

// SandboxService, as sandbox.proto describes it. A call that waits holds no thread, so any number
// of streams can be open beside the other calls.
class SandboxService {
 public:
  explicit SandboxService(Executor& executor)
      : executor_(executor), sessions_(executor.sessions()) {}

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
  Task<absl::StatusOr<sandbox::v1::ListCommandsResponse>> ListCommands(
      sandbox::v1::ListCommandsRequest request);
  Task<absl::StatusOr<sandbox::v1::ControlCommandResponse>> ControlCommand(
      sandbox::v1::ControlCommandRequest request);
  Task<absl::StatusOr<sandbox::v1::UpdateContextsResponse>> UpdateContexts(
      sandbox::v1::UpdateContextsRequest request);
  Task<absl::StatusOr<sandbox::v1::ForgetInputsResponse>> ForgetInputs(
      sandbox::v1::ForgetInputsRequest request);

  Task<absl::StatusOr<sandbox::v1::WriteFileResponse>> WriteFile(
      sandbox::v1::WriteFileRequest request, rpc::Reader<sandbox::v1::WriteFileRequest> rest);
  Task<absl::Status> ReadFile(sandbox::v1::ReadFileRequest request,
                              rpc::Writer<sandbox::v1::ReadFileResponse> out,
                              rpc::Context& context);
  Task<absl::StatusOr<sandbox::v1::RemoveFileResponse>> RemoveFile(
      sandbox::v1::RemoveFileRequest request);
  Task<absl::StatusOr<sandbox::v1::MoveFileResponse>> MoveFile(
      sandbox::v1::MoveFileRequest request);
  Task<absl::StatusOr<sandbox::v1::MakeFolderResponse>> MakeFolder(
      sandbox::v1::MakeFolderRequest request);
  Task<absl::StatusOr<sandbox::v1::StatFileResponse>> StatFile(
      sandbox::v1::StatFileRequest request);

  Task<absl::StatusOr<sandbox::v1::StartWatchResponse>> StartWatch(
      sandbox::v1::StartWatchRequest request);
  Task<absl::StatusOr<sandbox::v1::ReadWatchResponse>> ReadWatch(
      sandbox::v1::ReadWatchRequest request, rpc::Context& context);
  Task<absl::StatusOr<sandbox::v1::StopWatchResponse>> StopWatch(
      sandbox::v1::StopWatchRequest request);

  Task<absl::StatusOr<sandbox::v1::MeasureFilesResponse>> MeasureFiles(
      sandbox::v1::MeasureFilesRequest request);
  Task<absl::Status> PackFiles(sandbox::v1::PackFilesRequest request,
                               rpc::Writer<sandbox::v1::PackFilesResponse> out,
                               rpc::Context& context);
  Task<absl::StatusOr<sandbox::v1::UnpackFilesResponse>> UnpackFiles(
      sandbox::v1::UnpackFilesRequest request, rpc::Reader<sandbox::v1::UnpackFilesRequest> rest);

  Task<absl::Status> ConnectPort(sandbox::v1::ConnectPortRequest request,
                                 rpc::Writer<sandbox::v1::ConnectPortResponse> out,
                                 rpc::Context& context);
  Task<absl::StatusOr<sandbox::v1::SendToPortResponse>> SendToPort(
      sandbox::v1::SendToPortRequest request, rpc::Reader<sandbox::v1::SendToPortRequest> rest);

 private:
  Task<absl::StatusOr<std::shared_ptr<Session>>> Boot(
      const sandbox::v1::OpenSessionRequest& request);
  absl::StatusOr<std::shared_ptr<Session>> Reopen(const sandbox::v1::OpenSessionRequest& request);

  Executor& executor_;
  SessionTable& sessions_;
  const std::string instance_ = crypto::RandomUuid();
};

}  // namespace tollbox::executor
