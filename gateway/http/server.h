#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "common/rpc/peer.h"
#include "common/telemetry/metrics.h"
#include "gateway/http/router.h"
#include "gateway/overload/admission.h"

namespace tollbox::gateway::http {

// An HTTP/1.1 server on a thread of its own. Handlers start in that thread, and must not block.
class Server {
 public:
  // `address` is "host:port". With an identity it speaks TLS only. The router and `admission` must
  // outlive the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const std::string& address,
                                                       std::shared_ptr<tls::Identity> identity,
                                                       const Router& router,
                                                       AdmissionController& admission,
                                                       telemetry::Registry& metrics);
  // REQUIRES: Stop would return true.
  ~Server();

  int port() const;

  // Takes no more requests.
  void Close();
  // Closes, and returns whether the open ones were answered within `grace`.
  bool Stop(absl::Duration grace);

 private:
  struct Impl;
  explicit Server(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace tollbox::gateway::http
