#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <atomic>
#include <map>
#include <memory>
#include <stop_token>
#include <string>

#include "executor-svc/engine/pipe.h"

namespace tollbox::executor {

// A session's connections from outside, and the bytes that each opening of a port has left. Errors
// are those of sandbox.proto. Thread-safe.
class Ports {
 public:
  // It closes when the last pointer goes. One task may read while another writes.
  class Connection {
   public:
    using Budget = std::shared_ptr<std::atomic<int64_t>>;
    Connection(std::unique_ptr<Pipe> pipe, Budget budget)
        : pipe_(std::move(pipe)), budget_(std::move(budget)) {}

    uint32_t id() const { return pipe_->id(); }
    // NotFound: nothing listens on the port.
    Task<absl::Status> AwaitConnected();
    // Gives some bytes, or none at the end. NotFound: nothing listens on the port.
    Task<absl::StatusOr<std::string>> Read(std::stop_token cancelled);
    // NotFound: the server has closed it. DeadlineExceeded: the server takes no more.
    Task<absl::Status> Write(std::string_view bytes);

   private:
    absl::Status Spend(size_t bytes);

    const std::unique_ptr<Pipe> pipe_;
    const Budget budget_;
  };

  explicit Ports(std::shared_ptr<Guest> guest) : guest_(std::move(guest)) {}

  absl::StatusOr<std::shared_ptr<Connection>> Connect(
      const sandbox::v1::ConnectPortRequest& request);
  // NotFound: it has closed.
  absl::StatusOr<std::shared_ptr<Connection>> Find(uint32_t id);

 private:
  const std::shared_ptr<Guest> guest_;
  absl::Mutex mutex_;
  std::map<uint32_t, std::weak_ptr<Connection>> connections_ ABSL_GUARDED_BY(mutex_);
  // By the job that opened the port, so each entry was paid for.
  std::map<std::string, Connection::Budget> budgets_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::executor
