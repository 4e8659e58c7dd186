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
struct ProxyContext {
  const AllowList& allowed;
  const telemetry::CounterBy<ProxyResult>& requests;
};

// One sandbox's way out: an HTTP proxy behind the socket that guest::kProxyDescriptor describes. It
// trusts nothing that comes through it, and its threads and memory are bounded. The destructor
// ends every connection.
class Proxy {
 public:
  static absl::StatusOr<std::unique_ptr<Proxy>> Start(ProxyContext context);
  ~Proxy();

  // The sandbox's end, which is given once.
  UniqueFd TakeSocket() { return std::move(theirs_); }

 private:
  struct Connection {
    std::atomic<bool> finished = false;
    std::jthread thread;
  };

  explicit Proxy(ProxyContext context) : context_(context) {}
  void Accept();
  // Gives the client's end, or an invalid one if there are too many.
  UniqueFd OpenConnection();

  const ProxyContext context_;
  UniqueFd ours_, theirs_;
  // Becomes readable when it is time to stop.
  UniqueFd stopping_;
  std::list<Connection> connections_;
  std::jthread acceptor_;
};

}  // namespace tollbox::executor::egress
