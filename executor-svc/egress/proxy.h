#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "common/files/unique_fd.h"
#include "executor-svc/egress/allow_list.h"
#include "executor-svc/egress/guard.h"
#include "executor-svc/telemetry/metrics.h"

namespace tollbox::executor::egress {

// Where a job wants to connect, and what each side is told once it has.
struct ProxyRequest {
  // Takes a head without its final blank line, in one of three forms. Any input is safe.
  //   CONNECT host:port HTTP/1.1         a tunnel, as for HTTPS
  //   GET http://host/path HTTP/1.1      one plain request, with any method
  //   FORWARD port HTTP/1.1              from the init: a tunnel to the host's loopback
  // InvalidArgument, in words for the caller.
  static absl::StatusOr<ProxyRequest> Parse(std::string_view head);

  Destination destination;
  std::string to_server;
  std::string to_client;
};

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
