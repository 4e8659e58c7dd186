#include "executor-svc/launchers/channel.h"

#include <absl/status/status_macros.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "executor-svc/telemetry/stopwatch.h"

namespace tollbox::executor {

// Not the freezer cgroup: there may be none, and under v1 what it holds cannot be killed.
void Channel::SetFrozen(bool frozen) {
  if (!kernel_.valid() || std::exchange(frozen_, frozen) == frozen) return;
  syscall(SYS_pidfd_send_signal, kernel_.get(), frozen ? SIGSTOP : SIGCONT, nullptr, 0);
}

void Channel::Send(const guest::Frame& frame) {
  SetFrozen(false);
  ++frames_sent_;
  outbox_ += guest::EncodeHeader(frame.type, frame.id, frame.payload.size());
  outbox_ += frame.payload;
  Flush();
}

void Channel::Flush() {
  if (outbox_.empty()) return;
  const ssize_t sent =
      send(socket_.get(), outbox_.data(), outbox_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent > 0) {
    outbox_.erase(0, sent);
  } else if (errno != EAGAIN && errno != EINTR) {
    // Reading will report the loss, after whatever the init still had to say.
    outbox_.clear();
  }
}

pollfd Channel::Watch() const {
  pollfd watched = {.fd = socket_.get(), .events = POLLIN};
  if (!outbox_.empty()) watched.events |= POLLOUT;
  return watched;
}

absl::Status Channel::Exchange(absl::Duration timeout) {
  pollfd watched = Watch();
  const timespec wait = absl::ToTimespec(timeout);
  if (timeout > absl::ZeroDuration() && ppoll(&watched, 1, &wait, nullptr) <= 0)
    return absl::OkStatus();
  Flush();

  std::array<char, guest::kFilePieceBytes> buffer;
  const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count > 0) {
    decoder_.Feed({buffer.data(), static_cast<size_t>(count)});
  } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    return absl::UnavailableError("the sandbox has ended");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<guest::Frame>> Channel::Receive(absl::Duration timeout) {
  const Stopwatch waited;
  for (bool first = true;; first = false) {
    while (std::optional<guest::Frame> frame = decoder_.Next()) {
      if (frame->type != guest::Type::kIdle) return frame;
      // Otherwise a request has crossed it.
      if (frame->id == frames_sent_) Freeze();
    }
    if (decoder_.broken()) return absl::UnavailableError("the sandbox broke the protocol");
    const absl::Duration left = timeout - waited.Elapsed();
    if (!first && left <= absl::ZeroDuration()) return std::nullopt;
    ABSL_RETURN_IF_ERROR(Exchange(left));
  }
}

bool Channel::HasHungUp() const {
  pollfd watched = {.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&watched, 1, 0) == 1;
}

}  // namespace tollbox::executor
