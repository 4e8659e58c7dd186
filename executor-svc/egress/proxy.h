#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <list>
#include <memory>
#include <thread>

#include "common/files/unique_fd.h"
#include "executor-svc/egress/allow_list.h"
#include "executor-svc/telemetry/metrics.h"

namespace tollbox::executor::egress {

// What all proxies share. What it refers to must outlive them.
struct Gate {
  const AllowList& allowed;
  const telemetry::CounterBy<ProxyResult>& requests;
};

// One sandbox's way out: an HTTP proxy behind the socket that guest::kDoorDescriptor describes. It
// trusts nothing that comes through it, and its threads and memory are bounded. The destructor
// ends every connection.
class Proxy {
 public:
  static absl::StatusOr<std::unique_ptr<Proxy>> Start(Gate gate);
  ~Proxy();

  // The sandbox's end, which is given once.
  UniqueFd TakeDoor() { return std::move(theirs_); }

 private:
  struct Connection {
    std::atomic<bool> finished = false;
    std::jthread thread;
  };

  explicit Proxy(Gate gate) : gate_(gate) {}
  void AnswerDoor();
  // Gives the client's end, or an invalid one if there are too many.
  UniqueFd OpenConnection();

  const Gate gate_;
  UniqueFd ours_, theirs_;
  // Becomes readable when it is time to stop.
  UniqueFd stopping_;
  std::list<Connection> connections_;
  std::jthread doorman_;
};

}  // namespace tollbox::executor::egress
