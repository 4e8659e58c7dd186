#pragma once

#include <optional>
#include <string>
#include <vector>

#include "executor-svc/sandbox_service.h"
#include "executor-svc/testing/sandbox_fixture.h"
#include "libs/crypto/crypto.h"

namespace tollbox::executor {

// Calls SandboxService as a gateway would. Each test starts with the running session "one".
class SessionFixture : public SandboxFixture {
 protected:
  void SetUp() override;
  // Replaces the executor, and so ends every session.
  void Restart(Capacity capacity);

  // Calls go to the sandbox that was last opened, or named here.
  void Use(const std::string& id, int64_t epoch = 1);
  template <typename Request>
  Request Addressed() const {
    Request request;
    *request.mutable_sandbox() = name_;
    return request;
  }
  std::shared_ptr<Session> session() { return test::Must(executor_->sessions().Find(name_)); }

  // With 128 MiB of memory, and no time yet.
  sandbox::v1::OpenSessionRequest OpenRequest() const;
  absl::Status Open(const sandbox::v1::OpenSessionRequest& request);
  absl::Status Open(const std::string& id, int64_t epoch = 1);
  // Opens it, and gives it time.
  void OpenAndRun(const std::string& id, int64_t epoch = 1);
  sandbox::v1::RenewSessionsResponse Renew(sandbox::v1::Mode mode = sandbox::v1::MODE_RUNNING,
                                           absl::Duration ttl = absl::Hours(1));
  sandbox::v1::Condition Condition() {
    return Renew(sandbox::v1::MODE_UNSPECIFIED).reports(0).condition();
  }
  sandbox::v1::CloseSessionResponse Close();

  // Gives the command's id.
  absl::StatusOr<std::string> Begin(job::v1::Job job, bool background = false,
                                    std::string id = crypto::RandomUuid());
  sandbox::v1::ReadCommandRequest ReadRequest(const std::string& id) const;
  absl::StatusOr<sandbox::v1::ReadCommandResponse> Poll(
      const sandbox::v1::ReadCommandRequest& request);
  // As its job's gateway does; or without `collect`, as a caller's poll does.
  Outcome Await(const std::string& id, bool kill = false, bool collect = true);
  // Whether its standard output comes to hold the text.
  bool Says(const std::string& id, std::string_view text);
  Outcome Do(const std::string& script) { return Await(test::Must(Begin(Shell(script)))); }
  // The standard output of a script that must succeed.
  std::string Print(const std::string& script);
  // The arguments of the `sleep`s that live, in order.
  std::string Sleeps();
  bool ComesTo(const std::string& sleeps) {
    return Eventually([&] { return Sleeps() == sleeps; });
  }

  sandbox::v1::WriteFileRequest WriteRequest(const std::string& path,
                                             const std::string& content) const;
  absl::StatusOr<sandbox::v1::WriteFileResponse> Write(const std::string& path,
                                                       const std::string& content,
                                                       bool append = false);
  absl::StatusOr<sandbox::v1::ReadFileResponse> Read(const std::string& path, int64_t offset = 0,
                                                     int64_t length = 0);

  // The two ends of a stream, for a test that has all its messages at hand.
  template <typename Message>
  static rpc::Reader<Message> ReaderOf(std::vector<Message> messages) {
    return {[messages = std::move(messages),
             next = size_t{0}](google::protobuf::Message& into) mutable {
      if (next < messages.size()) into.CopyFrom(messages[next]);
      return Completed(next++ < messages.size());
    }};
  }
  template <typename Message>
  static rpc::Writer<Message> WriterTo(std::vector<Message>& messages) {
    return {[&messages](const google::protobuf::Message& message) {
      messages.emplace_back().CopyFrom(message);
      return Completed(true);
    }};
  }
  static Task<bool> Completed(bool result) { co_return result; }

  std::optional<SandboxService> service_;
  std::string instance_;
  sandbox::v1::SandboxName name_;
  rpc::Context context_;
};

}  // namespace tollbox::executor
