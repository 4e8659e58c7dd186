#include "executor-svc/sandbox_service.h"

#include <absl/status/status_macros.h>

#include <algorithm>

#include "common/rpc/time.h"
#include "executor-svc/engine/files.h"
#include "executor-svc/runtimes/validate.h"
#include "executor-svc/sessions/archive.h"
#include "executor-svc/sessions/transfers.h"

namespace tollbox::executor {
namespace {

using namespace sandbox::v1;

constexpr absl::Duration kMaxWait = absl::Minutes(10);

absl::Status Validate(const job::v1::Job& job) {
  if (job.command().runtime() != job::v1::RUNTIME_UNSPECIFIED) {
    return absl::InvalidArgumentError("A session's command names a program, and no runtime.");
  }
  return ValidateCommand(job.command(), job.limits());
}

absl::Status Stopping() {
  return absl::AbortedError("The executor is stopping, and is handing its sessions over.");
}

Session::Purpose PurposeOf(const ReserveSessionRequest& request) {
  if (request.has_job()) return Session::Purpose::kCommand;
  return request.transfer() ? Session::Purpose::kTransfer : Session::Purpose::kJob;
}

Task<absl::StatusOr<ReadCommandResponse>> ReadFrom(Session& session, ReadCommandRequest request,
                                                   std::stop_token cancelled) {
  *request.mutable_wait() = rpc::ToProto(std::min(rpc::FromProto(request.wait()), kMaxWait));
  co_return co_await session.Read(request, std::move(cancelled));
}

}  // namespace

void SandboxService::AddTo(rpc::Server& server) {
  using Self = SandboxService;
  server.Handle(*this, &Self::OpenSession, &Self::RenewSessions, &Self::ReserveSession,
                &Self::ReleaseSession, &Self::CloseSession);
  server.Handle(*this, &Self::StartCommand, &Self::ReadCommand, &Self::ListCommands,
                &Self::ControlCommand, &Self::UpdateContexts, &Self::ForgetInputs);
  server.Handle(*this, &Self::WriteFile, &Self::ReadFile, &Self::RemoveFile, &Self::MoveFile,
                &Self::MakeFolder, &Self::StatFile);
  server.Handle(*this, &Self::StartWatch, &Self::ReadWatch, &Self::StopWatch);
  server.Handle(*this, &Self::MeasureFiles, &Self::PackFiles, &Self::UnpackFiles);
  server.Handle(*this, &Self::ConnectPort, &Self::SendToPort);
}

Task<absl::StatusOr<OpenSessionResponse>> SandboxService::OpenSession(OpenSessionRequest request) {
  if (sessions_.draining()) co_return Stopping();
  sessions_.NoteGateway();
  absl::StatusOr<std::shared_ptr<Session>> session;
  if (request.frozen_in_instance().empty()) {
    session = co_await Boot(request);
  } else {
    session = Reopen(request);
  }
  CO_RETURN_IF_ERROR(session.status());
  OpenSessionResponse response;
  *response.mutable_isolation() = (*session)->guest()->isolation();
  response.set_instance(instance_);
  co_return response;
}

Task<absl::StatusOr<std::shared_ptr<Session>>> SandboxService::Boot(
    const OpenSessionRequest& request) {
  JobRequest order{.job_id = request.sandbox().session_id(),
                   .caller = request.caller(),
                   .queue_timeout = std::min(rpc::FromProto(request.patience()), kMaxWait)};
  order.job.mutable_command()->set_image(request.image());
  *order.job.mutable_limits() = request.limits();
  return executor_.OpenSession(request.sandbox(), std::move(order), request.files_apart());
}

absl::StatusOr<std::shared_ptr<Session>> SandboxService::Reopen(const OpenSessionRequest& request) {
  if (request.frozen_in_instance() != instance_) return SessionEnded();
  ABSL_ASSIGN_OR_RETURN(auto session, sessions_.FindAtAnyEpoch(request.sandbox().session_id()));
  ABSL_RETURN_IF_ERROR(session->Reopen(request.sandbox().epoch()));
  return session;
}

Task<absl::StatusOr<RenewSessionsResponse>> SandboxService::RenewSessions(
    RenewSessionsRequest request) {
  RenewSessionsResponse response;
  response.set_instance(instance_);
  response.set_draining(sessions_.draining());
  if (request.instance() == instance_) {
    sessions_.NoteGateway();
    for (const Renewal& renewal : request.renewals()) {
      SandboxReport& report = *response.add_reports();
      report.set_condition(CONDITION_ENDED);
      if (const auto session = sessions_.FindAtAnyEpoch(renewal.sandbox().session_id());
          session.ok()) {
        report = (*session)->Renew(renewal);
      }
    }
  }
  for (InputRecord& input : sessions_.inputs().Pending()) *response.add_inputs() = std::move(input);
  co_return response;
}

Task<absl::StatusOr<ReserveSessionResponse>> SandboxService::ReserveSession(
    ReserveSessionRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  if (sessions_.draining()) co_return Stopping();
  const std::string& id = request.reservation_id();
  const job::v1::Command& command = request.job().command();
  CO_RETURN_IF_ERROR(request.has_job() ? Validate(request.job()) : absl::OkStatus());
  CO_RETURN_IF_ERROR(session->Reserve(id, PurposeOf(request), command));
  // A repeat must not write the files again under a command that has them.
  if (!request.has_job() || session->HasStarted(id)) co_return ReserveSessionResponse();
  const absl::Status prepared = co_await workspace::Prepare(*session->guest(), command);
  if (prepared.ok()) co_return ReserveSessionResponse();
  session->Release(id).IgnoreError();
  co_return prepared;
}

Task<absl::StatusOr<ReleaseSessionResponse>> SandboxService::ReleaseSession(
    ReleaseSessionRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_RETURN_IF_ERROR(session->Release(request.reservation_id()));
  co_return ReleaseSessionResponse();
}

Task<absl::StatusOr<CloseSessionResponse>> SandboxService::CloseSession(
    CloseSessionRequest request) {
  const auto session = sessions_.FindAtAnyEpoch(request.sandbox().session_id());
  if (session.ok() && (*session)->epoch() <= request.sandbox().epoch())
    co_await (*session)->Close();
  CloseSessionResponse response;
  for (InputRecord& input : sessions_.inputs().Pending()) *response.add_inputs() = std::move(input);
  co_return response;
}

Task<absl::StatusOr<StartCommandResponse>> SandboxService::StartCommand(StartCommandRequest request,
                                                                        rpc::Context& context) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_RETURN_IF_ERROR(Validate(request.job()));
  CO_RETURN_IF_ERROR(session->Start(request));
  StartCommandResponse response;
  if (!request.has_read()) co_return response;
  absl::StatusOr<ReadCommandResponse> read =
      co_await ReadFrom(*session, request.read(), context.cancelled);
  if (read.ok()) *response.mutable_read() = *std::move(read);
  co_return response;
}

Task<absl::StatusOr<ReadCommandResponse>> SandboxService::ReadCommand(ReadCommandRequest request,
                                                                      rpc::Context& context) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  co_return co_await ReadFrom(*session, std::move(request), context.cancelled);
}

Task<absl::StatusOr<ListCommandsResponse>> SandboxService::ListCommands(
    ListCommandsRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_RETURN_IF_ERROR(session->guest()->Check());
  co_return session->List();
}

Task<absl::StatusOr<ControlCommandResponse>> SandboxService::ControlCommand(
    ControlCommandRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_RETURN_IF_ERROR(session->Control(request));
  co_return ControlCommandResponse();
}

Task<absl::StatusOr<UpdateContextsResponse>> SandboxService::UpdateContexts(
    UpdateContextsRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  co_return session->UpdateContexts(request);
}

Task<absl::StatusOr<ForgetInputsResponse>> SandboxService::ForgetInputs(
    ForgetInputsRequest request) {
  for (const std::string& job_id : request.job_ids()) sessions_.inputs().Forget(job_id);
  co_return ForgetInputsResponse();
}

Task<absl::StatusOr<WriteFileResponse>> SandboxService::WriteFile(
    WriteFileRequest request, rpc::Reader<WriteFileRequest> rest) {
  WriteFileResponse response;
  CO_ASSIGN_OR_RETURN(const int64_t size, co_await transfers::Write(sessions_, request, rest));
  response.set_size(size);
  co_return response;
}

Task<absl::Status> SandboxService::ReadFile(ReadFileRequest request,
                                            rpc::Writer<ReadFileResponse> out, rpc::Context&) {
  co_return co_await transfers::Read(sessions_, request, out);
}

Task<absl::StatusOr<RemoveFileResponse>> SandboxService::RemoveFile(RemoveFileRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_RETURN_IF_ERROR(co_await transfers::Remove(*session, request));
  co_return RemoveFileResponse();
}

Task<absl::StatusOr<MoveFileResponse>> SandboxService::MoveFile(MoveFileRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_RETURN_IF_ERROR(co_await transfers::Move(*session, request));
  MoveFileResponse response;
  CO_ASSIGN_OR_RETURN(*response.mutable_entry(),
                      co_await workspace::Stat(*session->guest(), request.destination()));
  co_return response;
}

Task<absl::StatusOr<MakeFolderResponse>> SandboxService::MakeFolder(MakeFolderRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_ASSIGN_OR_RETURN(const bool made, co_await transfers::MakeFolder(*session, request));
  MakeFolderResponse response;
  if (!made) co_return response;
  CO_ASSIGN_OR_RETURN(*response.mutable_entry(),
                      co_await workspace::Stat(*session->guest(), request.path()));
  co_return response;
}

Task<absl::StatusOr<StatFileResponse>> SandboxService::StatFile(StatFileRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_RETURN_IF_ERROR(session->CheckNotPausing());
  StatFileResponse response;
  CO_ASSIGN_OR_RETURN(*response.mutable_entry(),
                      co_await workspace::Stat(*session->guest(), request.path()));
  co_return response;
}

Task<absl::StatusOr<StartWatchResponse>> SandboxService::StartWatch(StartWatchRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_RETURN_IF_ERROR(session->CheckNotPausing());
  StartWatchResponse response;
  CO_ASSIGN_OR_RETURN(*response.mutable_watch_id(),
                      co_await session->watches().Start(request.path(), request.recursive()));
  // A pause that began meanwhile has not ended it.
  const absl::Status running = session->CheckNotPausing();
  if (running.ok()) co_return response;
  session->watches().Stop(response.watch_id());
  co_return running;
}

Task<absl::StatusOr<ReadWatchResponse>> SandboxService::ReadWatch(ReadWatchRequest request,
                                                                  rpc::Context& context) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_RETURN_IF_ERROR(session->CheckNotPausing());
  co_return co_await session->watches().Read(
      request.watch_id(), std::min(rpc::FromProto(request.wait()), kMaxWait), context.cancelled);
}

Task<absl::StatusOr<StopWatchResponse>> SandboxService::StopWatch(StopWatchRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  session->watches().Stop(request.watch_id());
  co_return StopWatchResponse();
}

Task<absl::StatusOr<MeasureFilesResponse>> SandboxService::MeasureFiles(
    MeasureFilesRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_ASSIGN_OR_RETURN(const int64_t bytes, co_await archive::Measure(*session));
  MeasureFilesResponse response;
  response.set_bytes(bytes);
  co_return response;
}

Task<absl::Status> SandboxService::PackFiles(PackFilesRequest request,
                                             rpc::Writer<PackFilesResponse> out, rpc::Context&) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  co_return co_await archive::Pack(*session, request, out);
}

Task<absl::StatusOr<UnpackFilesResponse>> SandboxService::UnpackFiles(
    UnpackFilesRequest request, rpc::Reader<UnpackFilesRequest> rest) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_RETURN_IF_ERROR(co_await archive::Unpack(*session, std::move(request), rest));
  co_return UnpackFilesResponse();
}

Task<absl::Status> SandboxService::ConnectPort(ConnectPortRequest request,
                                               rpc::Writer<ConnectPortResponse> out,
                                               rpc::Context& context) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  CO_ASSIGN_OR_RETURN(const auto connection, session->Connect(request));
  // No job has opened this port yet, and its gateway buys one only for a server that is there.
  if (request.job_id().empty()) CO_RETURN_IF_ERROR(co_await connection->AwaitConnected());
  ConnectPortResponse message;
  message.set_connection(connection->id());
  while (co_await out.Write(message)) {
    message.Clear();
    CO_ASSIGN_OR_RETURN(*message.mutable_content(), co_await connection->Read(context.cancelled));
    if (message.content().empty()) co_return absl::OkStatus();
  }
  co_return absl::CancelledError("the reader has gone");
}

Task<absl::StatusOr<SendToPortResponse>> SandboxService::SendToPort(
    SendToPortRequest request, rpc::Reader<SendToPortRequest> rest) {
  CO_ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.sandbox()));
  const uint32_t id = request.connection();
  do {
    // It is not kept between messages, so that it closes with its ConnectPort.
    CO_ASSIGN_OR_RETURN(const auto connection, session->FindConnection(id));
    CO_RETURN_IF_ERROR(co_await connection->Write(request.content()));
  } while (co_await rest.Read(request));
  co_return SendToPortResponse();
}

}  // namespace tollbox::executor
