#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <string>
#include <string_view>

#include "executor-svc/guest/protocol.h"

namespace tollbox::executor::guest {

// Blocks until the executor has room, which is what slows down a command that writes too fast.
// If the executor is gone the init exits, and the kernel ends the whole sandbox.
inline void Send(Type type, uint32_t id, std::string_view payload = {}) {
  const std::string bytes = EncodeHeader(type, id, payload.size()).append(payload);
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(kControlDescriptor, rest.data(), rest.size()));
    if (written <= 0) _exit(0);
    rest.remove_prefix(written);
  }
}

// Closes every descriptor from `first` up, in one call. gVisor takes the last for a signed number,
// and refuses the usual ~0U.
inline bool CloseFrom(int first) { return syscall(SYS_close_range, first, INT_MAX, 0) == 0; }

inline void SendFailure(uint32_t id, int error) { Send(Type::kFailed, id, std::to_string(error)); }

}  // namespace tollbox::executor::guest
