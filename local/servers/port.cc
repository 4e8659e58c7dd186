#include "local/servers/port.h"

#include <absl/strings/str_cat.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>

namespace tollbox::local {

absl::StatusOr<Port> Port::Reserve(int number) {
  UniqueFd held(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  sockaddr_in address = {.sin_family = AF_INET,
                         .sin_port = htons(number),
                         .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (held.valid() && setsockopt(held.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(held.get(), generic, size) == 0 && getsockname(held.get(), generic, &size) == 0) {
    return Port(ntohs(address.sin_port), std::move(held));
  }
  const int error = errno;
  if (error == EADDRINUSE) {
    return absl::FailedPreconditionError(
        absl::StrCat("port ", number, " is in use: stop what listens there, or choose another"));
  }
  return absl::ErrnoToStatus(error, absl::StrCat("cannot use port ", number));
}

}  // namespace tollbox::local
