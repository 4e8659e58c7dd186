#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <poll.h>

#include <optional>
#include <string>

#include "common/files/unique_fd.h"
#include "executor-svc/guest/protocol.h"

namespace tollbox::executor {

// The executor's end of the socket to an init. The job may have taken the init over, so no call
// waits past its timeout, and what has been read but not returned is at most about one frame.
//
// gVisor burns processor time even while nothing runs in it. So the channel can freeze its sandbox,
// and does so when the init says that it is idle. Every use goes through Send, which thaws it
// first; killing it needs no thaw. For one thread at a time.
class Channel {
 public:
  explicit Channel(UniqueFd socket) : socket_(std::move(socket)) {}

  // An id that has not been used here.
  uint32_t NewId() { return ++last_id_; }

  // `kernel` is the process that Freeze stops, as a pidfd or its folder in /proc.
  void AllowFreezing(UniqueFd kernel) { kernel_ = std::move(kernel); }
  // Stops all that is in the sandbox until the next Send. It does nothing unless it is allowed.
  void Freeze() { SetFrozen(true); }

  // Never waits. What the socket cannot take now goes out during Receive.
  void Send(const guest::Frame& frame);

  // Gives nothing if no frame came in time. Unavailable: the init is gone or broke the protocol.
  absl::StatusOr<std::optional<guest::Frame>> Receive(absl::Duration timeout);

  bool HasHungUp() const;

  // For a caller that does its own waiting: once Receive has given nothing, this tells when it is
  // worth calling again.
  pollfd Watch() const;

 private:
  void SetFrozen(bool frozen);
  void Flush();
  absl::Status Exchange(absl::Duration timeout);

  UniqueFd socket_;
  guest::Decoder decoder_;
  std::string outbox_;
  uint32_t last_id_ = guest::kEverything;
  uint32_t frames_sent_ = 0;
  UniqueFd kernel_;
  bool frozen_ = false;
};

}  // namespace tollbox::executor
