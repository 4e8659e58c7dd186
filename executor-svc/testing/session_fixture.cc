#include "executor-svc/testing/session_fixture.h"

#include <absl/status/status_macros.h>

#include "common/rpc/time.h"

namespace tollbox::executor {

using namespace sandbox::v1;
using test::Must;

void SessionFixture::SetUp() {
  SandboxFixture::SetUp();
  if (IsSkipped()) return;
  Restart({.slots = 1, .sessions = 2});
  OpenAndRun("one");
}

void SessionFixture::Restart(Capacity capacity) {
  SandboxFixture::Restart(capacity);
  service_.emplace(*executor_);
}

void SessionFixture::Use(const std::string& id, int64_t epoch) {
  name_.set_session_id(id);
  name_.set_epoch(epoch);
}

OpenSessionRequest SessionFixture::OpenRequest() const {
  auto request = Addressed<OpenSessionRequest>();
  *request.mutable_limits() = Shell("").limits();
  request.mutable_limits()->set_memory_bytes(128 << 20);
  request.mutable_limits()->set_processes(32);
  return request;
}

absl::Status SessionFixture::Open(const OpenSessionRequest& request) {
  ABSL_ASSIGN_OR_RETURN(const OpenSessionResponse opened, SyncWait(service_->OpenSession(request)));
  instance_ = opened.instance();
  return absl::OkStatus();
}

absl::Status SessionFixture::Open(const std::string& id, int64_t epoch) {
  Use(id, epoch);
  return Open(OpenRequest());
}

void SessionFixture::OpenAndRun(const std::string& id, int64_t epoch) {
  ASSERT_OK(Open(id, epoch));
  Renew();
}

RenewSessionsResponse SessionFixture::Renew(Mode mode, absl::Duration ttl) {
  RenewSessionsRequest request;
  request.set_instance(instance_);
  Renewal& renewal = *request.add_renewals() = Addressed<Renewal>();
  *renewal.mutable_ttl() = rpc::ToProto(ttl);
  renewal.set_mode(mode);
  return Must(SyncWait(service_->RenewSessions(request)));
}

CloseSessionResponse SessionFixture::Close() {
  return Must(SyncWait(service_->CloseSession(Addressed<CloseSessionRequest>())));
}

absl::StatusOr<std::string> SessionFixture::Begin(job::v1::Job job, bool background,
                                                  std::string id) {
  auto request = Addressed<StartCommandRequest>();
  request.set_job_id(id);
  *request.mutable_job() = std::move(job);
  request.set_background(background);
  ABSL_RETURN_IF_ERROR(SyncWait(service_->StartCommand(request, context_)).status());
  return id;
}

ReadCommandRequest SessionFixture::ReadRequest(const std::string& id) const {
  auto request = Addressed<ReadCommandRequest>();
  request.set_command_id(id);
  *request.mutable_wait() = rpc::ToProto(kPatience);
  return request;
}

absl::StatusOr<ReadCommandResponse> SessionFixture::Poll(const ReadCommandRequest& request) {
  return SyncWait(service_->ReadCommand(request, context_));
}

job::v1::Outcome SessionFixture::Await(const std::string& id, bool kill, bool collect) {
  ReadCommandRequest request = ReadRequest(id);
  request.set_kill(kill);
  request.set_collect_artifacts(collect);
  const ReadCommandResponse read = Must(Poll(request));
  EXPECT_TRUE(read.ended());
  return read.outcome();
}

bool SessionFixture::Says(const std::string& id, std::string_view text) {
  ReadCommandRequest request = ReadRequest(id);
  request.set_wake_on_output(true);
  for (std::string said; !said.contains(text);) {
    const ReadCommandResponse read = Must(Poll(request));
    if (read.stdout_offset() == request.stdout_offset() &&
        read.stderr_offset() == request.stderr_offset()) {
      ADD_FAILURE() << "It said only: " << said;
      return false;
    }
    said += read.outcome().standard_output();
    request.set_stdout_offset(read.stdout_offset());
    request.set_stderr_offset(read.stderr_offset());
  }
  return true;
}

std::string SessionFixture::Print(const std::string& script) {
  const Outcome outcome = Do(script);
  EXPECT_EQ(outcome.exit_code(), 0) << script << "\n" << outcome.standard_error();
  return outcome.standard_output();
}

std::string SessionFixture::Sleeps() {
  return Do(R"(for p in /proc/[0-9]*; do mapfile -d '' -t words <$p/cmdline
                 [[ ${words[0]} == sleep ]] && echo ${words[1]}; done 2>/dev/null | sort | tr '\n' ' ')")
      .standard_output();
}

WriteFileRequest SessionFixture::WriteRequest(const std::string& path,
                                              const std::string& content) const {
  auto request = Addressed<WriteFileRequest>();
  request.set_reservation_id(crypto::RandomUuid());
  request.mutable_file()->set_path(path);
  request.mutable_file()->set_content(content);
  return request;
}

absl::StatusOr<WriteFileResponse> SessionFixture::Write(const std::string& path,
                                                        const std::string& content, bool append) {
  WriteFileRequest request = WriteRequest(path, content);
  request.set_append(append);
  return SyncWait(service_->WriteFile(request, ReaderOf<WriteFileRequest>({})));
}

absl::StatusOr<ReadFileResponse> SessionFixture::Read(const std::string& path, int64_t offset,
                                                      int64_t length) {
  auto request = Addressed<ReadFileRequest>();
  request.set_path(path);
  request.set_offset(offset);
  request.set_length(length);
  std::vector<ReadFileResponse> pieces;
  ABSL_RETURN_IF_ERROR(SyncWait(service_->ReadFile(request, WriterTo(pieces), context_)));
  for (size_t i = 1; i < pieces.size(); ++i) *pieces[0].mutable_content() += pieces[i].content();
  return pieces.at(0);
}

}  // namespace tollbox::executor
