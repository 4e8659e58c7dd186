#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "executor-svc/engine/guest.h"

namespace tollbox::executor {

// Bytes to and from one of the init's helpers, or a port in the sandbox. Each side waits while the
// other has no room, so any amount passes in bounded memory. Dropping it ends the helper or the
// connection. One task may read while another writes.
class Pipe {
 public:
  static absl::StatusOr<std::unique_ptr<Pipe>> ToHelper(std::shared_ptr<Guest> guest,
                                                        std::string_view flag,
                                                        std::string argument = "");
  static absl::StatusOr<std::unique_ptr<Pipe>> ToPort(std::shared_ptr<Guest> guest, uint16_t port);
  Pipe(const Pipe&) = delete;
  ~Pipe();

  // Gives some bytes, or none at the end. DeadlineExceeded: none came in time, or it was cancelled.
  Task<absl::StatusOr<std::string>> Read(absl::Duration patience, std::stop_token cancelled = {});
  // False if they were not taken in time, or the other side has ended.
  Task<bool> Write(std::string_view bytes, absl::Duration patience);
  void EndWrites() { guest_->CloseInput(id_); }

  // Waits until the init has acted on the start, and gives the exit code if it has ended by then.
  Task<absl::StatusOr<std::optional<int>>> AwaitStart();

  // The other side has not ended.
  bool is_open() const { return guest_->IsRunning(id_); }
  uint32_t id() const { return id_; }
  // Once Read has given the end.
  int exit_code() const { return exit_code_; }

 private:
  static absl::StatusOr<std::unique_ptr<Pipe>> Open(std::shared_ptr<Guest> guest,
                                                    guest::Start start, int64_t window_bytes);
  Pipe(std::shared_ptr<Guest> guest, Guest::ProcessId id) : guest_(std::move(guest)), id_(id) {}

  const std::shared_ptr<Guest> guest_;
  const Guest::ProcessId id_;
  int64_t offset_ = 0;
  int exit_code_ = 0;
};

}  // namespace tollbox::executor
