#pragma once

#include <poll.h>

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/files/unique_fd.h"
#include "executor-svc/guest/init/workspace.h"
#include "executor-svc/guest/splice.h"

namespace tollbox::executor::guest {

// Listens on the sandbox's loopback, and carries each connection to the executor's proxy. It
// decides nothing. In a sandbox with no network there is no proxy socket, and it only says so.
class Relay {
 public:
  static Result<Relay> Open(std::span<const uint16_t> ports, bool has_proxy);

  void Watch(std::vector<pollfd>& descriptors) const;
  // Takes the entries that Watch added, once polled. Gives a line for each new kind of refusal.
  std::vector<std::string> Pump(std::span<const pollfd> polled);

 private:
  struct Listener {
    UniqueFd socket;
    uint16_t port;
  };

  void Accept(const Listener& listener);

  bool has_proxy_ = false;
  std::vector<Listener> listeners_;
  std::vector<Splice> connections_;
  std::set<std::string> refusals_;
};

}  // namespace tollbox::executor::guest
