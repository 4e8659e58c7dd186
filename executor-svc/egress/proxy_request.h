#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "executor-svc/egress/guard.h"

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

}  // namespace tollbox::executor::egress
