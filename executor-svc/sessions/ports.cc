#include "executor-svc/sessions/ports.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

namespace tollbox::executor {
namespace {

constexpr size_t kMaxPortConnections = 64;
// For the server to take some of what it is sent.
constexpr absl::Duration kPortWriteTimeout = absl::Minutes(1);
// What the init's refusal to connect becomes.
constexpr int kNotConnectedCode = 126;

absl::Status BudgetSpent() {
  return absl::ResourceExhaustedError(
      "This port has carried all that one opening may. Open it again.");
}

absl::Status ConnectionClosed() {
  return absl::NotFoundError("The server in the session closed the connection.");
}

absl::Status NothingListens() {
  return absl::NotFoundError(
      "Nothing listens on that port in the session. Start its server in the background.");
}

}  // namespace

Task<absl::Status> Ports::Connection::AwaitConnected() {
  CO_ASSIGN_OR_RETURN(const std::optional<int> exit_code, co_await pipe_->AwaitStart());
  co_return exit_code == kNotConnectedCode ? NothingListens() : absl::OkStatus();
}

Task<absl::StatusOr<std::string>> Ports::Connection::Read(std::stop_token cancelled) {
  CO_ASSIGN_OR_RETURN(std::string bytes,
                      co_await pipe_->Read(absl::InfiniteDuration(), std::move(cancelled)));
  if (pipe_->exit_code() == kNotConnectedCode) co_return NothingListens();
  // As by a pause. The reader must not take what it has for the whole.
  if (bytes.empty() && pipe_->exit_code() != 0) co_return ConnectionClosed();
  CO_RETURN_IF_ERROR(Spend(bytes.size()));
  co_return bytes;
}

Task<absl::Status> Ports::Connection::Write(std::string_view bytes) {
  CO_RETURN_IF_ERROR(Spend(bytes.size()));
  if (co_await pipe_->Write(bytes, kPortWriteTimeout)) co_return absl::OkStatus();
  co_return pipe_->is_open()
      ? absl::DeadlineExceededError("the server in the session has stopped reading")
      : ConnectionClosed();
}

absl::Status Ports::Connection::Spend(size_t bytes) {
  return (*budget_ -= static_cast<int64_t>(bytes)) >= 0 ? absl::OkStatus() : BudgetSpent();
}

absl::StatusOr<std::shared_ptr<Ports::Connection>> Ports::Connect(
    const sandbox::v1::ConnectPortRequest& request) {
  if (request.port() < 1 || request.port() > UINT16_MAX)
    return absl::InvalidArgumentError("There is no such port.");
  const absl::MutexLock lock(mutex_);
  std::erase_if(connections_, [](const auto& entry) { return entry.second.expired(); });
  if (connections_.size() >= kMaxPortConnections) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "A session takes at most ", kMaxPortConnections, " connections at once. Close some."));
  }
  Connection::Budget& budget = budgets_[request.job_id()];
  if (!budget) budget = std::make_shared<std::atomic<int64_t>>(request.max_bytes());
  if (*budget <= 0) return BudgetSpent();
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Pipe> pipe,
                        Pipe::ToPort(guest_, static_cast<uint16_t>(request.port())));
  auto connection = std::make_shared<Connection>(std::move(pipe), budget);
  connections_[connection->id()] = connection;
  return connection;
}

absl::StatusOr<std::shared_ptr<Ports::Connection>> Ports::Find(uint32_t id) {
  const absl::MutexLock lock(mutex_);
  const auto found = connections_.find(id);
  if (auto connection = found == connections_.end() ? nullptr : found->second.lock())
    return connection;
  return ConnectionClosed();
}

}  // namespace tollbox::executor
