#include "executor-svc/sessions/sandbox_service.h"

#include <algorithm>

#include "common/rpc/time.h"
#include "executor-svc/runtimes/validate.h"
#include "executor-svc/sessions/files.h"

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

}  // namespace

void SandboxService::AddTo(rpc::Server& server) {
  server.Handle(*this, &SandboxService::OpenSession, &SandboxService::CheckSession,
                &SandboxService::RenewSessions, &SandboxService::ReserveSession,
                &SandboxService::ReleaseSession, &SandboxService::CloseSession,
                &SandboxService::StartCommand, &SandboxService::ReadCommand,
                &SandboxService::WriteFile, &SandboxService::ReadFile);
}

Task<absl::StatusOr<OpenSessionResponse>> SandboxService::OpenSession(OpenSessionRequest request) {
  Order order{.job_id = request.session_id(),
              .caller = request.caller(),
              .queue_timeout = std::min(rpc::FromProto(request.patience()), kMaxWait)};
  order.job.mutable_command()->set_image(request.image());
  *order.job.mutable_limits() = request.limits();
  CO_ASSIGN_OR_RETURN(const auto session, co_await executor_.OpenSession(std::move(order)));
  session->RaiseEpoch(request.epoch());
  OpenSessionResponse response;
  *response.mutable_isolation() = session->isolation();
  response.set_instance(instance_);
  co_return response;
}

Task<absl::StatusOr<CheckSessionResponse>> SandboxService::CheckSession(
    CheckSessionRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, Find(request));
  CO_RETURN_IF_ERROR(session->Check());
  co_return CheckSessionResponse();
}

Task<absl::StatusOr<RenewSessionsResponse>> SandboxService::RenewSessions(
    RenewSessionsRequest request) {
  RenewSessionsResponse response;
  response.set_instance(instance_);
  if (request.instance() != instance_) co_return response;
  for (const auto& [id, ttl] : request.ttls()) {
    const auto session = executor_.sessions().Find(id);
    const absl::Status renewed =
        session.ok() ? (*session)->Release(/*job_id=*/"", rpc::FromProto(ttl)) : session.status();
    if (absl::IsDataLoss(renewed)) {
      response.add_evicted_ids(id);
    } else if (!renewed.ok()) {
      response.add_ended_ids(id);
    }
  }
  co_return response;
}

Task<absl::StatusOr<ReserveSessionResponse>> SandboxService::ReserveSession(
    ReserveSessionRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, Find(request));
  const job::v1::Job& job = request.job();
  if (request.has_job()) {
    CO_RETURN_IF_ERROR(Validate(job));
  }
  CO_RETURN_IF_ERROR(session->Reserve(request.job_id(), request.has_job()));
  absl::Status prepared;
  // A repeat must not write the files again under a command that has them.
  if (request.has_job() && !session->HasStarted(request.job_id())) {
    prepared = co_await session_files::Prepare(*session, job.command());
  }
  if (!prepared.ok()) {
    session->Release(request.job_id(), absl::ZeroDuration()).IgnoreError();
    co_return prepared;
  }
  ReserveSessionResponse response;
  *response.mutable_isolation() = session->isolation();
  co_return response;
}

Task<absl::StatusOr<ReleaseSessionResponse>> SandboxService::ReleaseSession(
    ReleaseSessionRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, Find(request));
  CO_RETURN_IF_ERROR(session->Release(request.job_id(), rpc::FromProto(request.ttl())));
  co_return ReleaseSessionResponse();
}

Task<absl::StatusOr<CloseSessionResponse>> SandboxService::CloseSession(
    CloseSessionRequest request) {
  const auto session = Find(request);
  if (session.ok() && (*session)->epoch() <= request.epoch()) co_await (*session)->Close();
  co_return CloseSessionResponse();
}

Task<absl::StatusOr<StartCommandResponse>> SandboxService::StartCommand(
    StartCommandRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, Find(request));
  CO_RETURN_IF_ERROR(Validate(request.job()));
  CO_RETURN_IF_ERROR(session->Start(request));
  co_return StartCommandResponse();
}

Task<absl::StatusOr<ReadCommandResponse>> SandboxService::ReadCommand(ReadCommandRequest request,
                                                                      rpc::Context& context) {
  CO_ASSIGN_OR_RETURN(const auto session, Find(request));
  *request.mutable_wait() = rpc::ToProto(std::min(rpc::FromProto(request.wait()), kMaxWait));
  job::v1::Job job;
  CO_ASSIGN_OR_RETURN(ReadCommandResponse response,
                      co_await session->Read(request, job, context.cancelled));
  if (response.ended() && request.collect_artifacts()) {
    co_await session_files::CollectArtifacts(*session, job, *response.mutable_outcome());
  }
  co_return response;
}

Task<absl::StatusOr<WriteFileResponse>> SandboxService::WriteFile(WriteFileRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, Find(request));
  CO_ASSIGN_OR_RETURN(const int64_t size,
                      co_await session_files::Write(*session, request.file(), request.append()));
  WriteFileResponse response;
  response.set_size(size);
  co_return response;
}

Task<absl::StatusOr<ReadFileResponse>> SandboxService::ReadFile(ReadFileRequest request) {
  CO_ASSIGN_OR_RETURN(const auto session, Find(request));
  co_return co_await session_files::Read(*session, request, reads_);
}

}  // namespace tollbox::executor
