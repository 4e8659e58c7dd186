#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "common/files/unique_fd.h"

namespace tollbox::rpc {

// Accepts TCP connections in gRPC's place, which lets nobody choose among them.
class Listener {
 public:
  // Takes a socket that does not block, and the IP address that it came from.
  using Serve = std::function<void(UniqueFd socket, const std::string& address)>;

  // `address` is "host:port". As in gRPC, a wildcard stands for both IPv4 and IPv6. `serve` is
  // called in the listener's one thread, until it is destroyed.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(const std::string& address, Serve serve);

 private:
  void Run(const Serve& serve, const std::stop_token& stop) const;

  std::vector<UniqueFd> sockets_;
  std::jthread thread_;
};

}  // namespace tollbox::rpc
