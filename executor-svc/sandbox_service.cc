#include "executor-svc/sandbox_service.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/rpc/time.h"
#include "executor-svc/engine/files.h"
#include "executor-svc/runtimes/validate.h"
#include "libs/text/text.h"
#include "operations/sessions/sessions.h"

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
  server.Handle(*this, &SandboxService::OpenSession, &SandboxService::RenewSessions,
                &SandboxService::ReserveSession, &SandboxService::ReleaseSession,
                &SandboxService::CloseSession, &SandboxService::StartCommand,
                &SandboxService::ReadCommand, &SandboxService::WriteFile,
                &SandboxService::ReadFile);
}

Task<absl::StatusOr<OpenSessionResponse>> SandboxService::OpenSession(OpenSessionRequest request) {
  JobRequest order{.job_id = request.session_id(),
                   .caller = request.caller(),
                   .queue_timeout = std::min(rpc::FromProto(request.patience()), kMaxWait)};
  order.job.mutable_command()->set_image(request.image());
  *order.job.mutable_limits() = request.limits();
  CO_ASSIGN_OR_RETURN(const auto session, co_await executor_.OpenSession(std::move(order)));
  session->RaiseEpoch(request.epoch());
  OpenSessionResponse response;
  *response.mutable_isolation() = session->guest().isolation();
  response.set_instance(instance_);
  co_return response;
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
    prepared = co_await workspace::Prepare(session->guest(), job.command());
  }
  if (!prepared.ok()) {
    session->Release(request.job_id(), absl::ZeroDuration()).IgnoreError();
    co_return prepared;
  }
  ReserveSessionResponse response;
  *response.mutable_isolation() = session->guest().isolation();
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

Task<absl::StatusOr<StartCommandResponse>> SandboxService::StartCommand(StartCommandRequest request,
                                                                        rpc::Context& context) {
  CO_ASSIGN_OR_RETURN(const auto session, Find(request));
  CO_RETURN_IF_ERROR(Validate(request.job()));
  CO_RETURN_IF_ERROR(session->Start(request));
  StartCommandResponse response;
  if (!request.has_read()) co_return response;
  absl::StatusOr<ReadCommandResponse> read = co_await ReadCommand(request.read(), context);
  if (read.ok()) *response.mutable_read() = *std::move(read);
  co_return response;
}

Task<absl::StatusOr<ReadCommandResponse>> SandboxService::ReadCommand(ReadCommandRequest request,
                                                                      rpc::Context& context) {
  CO_ASSIGN_OR_RETURN(const auto session, Find(request));
  *request.mutable_wait() = rpc::ToProto(std::min(rpc::FromProto(request.wait()), kMaxWait));
  co_return co_await session->Read(request, context.cancelled);
}

Task<absl::StatusOr<WriteFileResponse>> SandboxService::WriteFile(
    WriteFileRequest request, rpc::Reader<WriteFileRequest> rest) {
  const workspace::Upload upload(request.file().path());
  const absl::Status received = co_await Receive(upload, request, rest);
  CO_ASSIGN_OR_RETURN(const auto session, Find(request));
  absl::StatusOr<int64_t> size = 0;
  if (received.ok()) size = co_await upload.Commit(session->guest(), request.append());
  if (!received.ok() || !size.ok()) co_await upload.Discard(session->guest());
  CO_RETURN_IF_ERROR(received);
  CO_RETURN_IF_ERROR(size.status());
  WriteFileResponse response;
  response.set_size(*size);
  co_return response;
}

// Both transfers look their session up for each piece, so that a slow client does not keep it.
Task<absl::Status> SandboxService::Receive(const workspace::Upload& upload,
                                           const WriteFileRequest& first,
                                           const rpc::Reader<WriteFileRequest>& rest) {
  WriteFileRequest piece = first;
  for (int64_t offset = 0;;) {
    {
      CO_ASSIGN_OR_RETURN(const auto session, Find(first));
      CO_RETURN_IF_ERROR(co_await upload.Write(session->guest(), offset, piece.file().content()));
    }
    offset += std::ssize(piece.file().content());
    if (!piece.more()) co_return absl::OkStatus();
    if (!co_await rest.Read(piece)) co_return absl::CancelledError("the upload was cut off");
  }
}

Task<absl::Status> SandboxService::ReadFile(ReadFileRequest request,
                                            rpc::Writer<ReadFileResponse> out, rpc::Context&) {
  if (request.offset() < 0 || request.length() < 0) {
    co_return absl::InvalidArgumentError("offset and length must be 0 or more.");
  }
  ReadFileResponse response;
  {
    CO_ASSIGN_OR_RETURN(const auto session, Find(request));
    CO_ASSIGN_OR_RETURN(response, co_await workspace::List(session->guest(), request.path()));
  }
  int64_t left = response.entry().size() - request.offset();
  if (request.length() > 0) left = std::min(left, request.length());
  if (left > static_cast<int64_t>(operations::kMaxSessionFileBytes)) {
    co_return absl::OutOfRangeError(absl::StrCat(
        "The file ", text::Quote(request.path()), " holds ", response.entry().size(),
        " bytes, and at most 32 MiB can be read at once. Read it in parts, by offset and length."));
  }
  for (int64_t offset = request.offset();; response.Clear()) {
    const int64_t wanted = std::min<int64_t>(left, guest::kFilePieceBytes);
    if (wanted > 0) {
      CO_ASSIGN_OR_RETURN(const auto session, Find(request));
      CO_ASSIGN_OR_RETURN(
          *response.mutable_content(),
          co_await workspace::ReadAt(session->guest(), request.path(), offset, wanted));
    }
    if (!co_await out.Write(response)) co_return absl::CancelledError("the reader has gone");
    offset += wanted;
    left -= wanted;
    if (left == 0 || std::ssize(response.content()) < wanted) co_return absl::OkStatus();
  }
}

}  // namespace tollbox::executor
