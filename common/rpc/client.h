#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <google/protobuf/message.h>

#include <map>
#include <memory>
#include <string>

#include "common/async/task.h"
#include "common/rpc/peer.h"

namespace tollbox::rpc {

class Replicas;

// The one way to call another service. It connects when first used, and reconnects quickly. Calls
// go in turn to the replicas that are healthy, with the caller's trace. Copies share connections.
// Safe to use from any thread.
class Client {
 public:
  explicit Client(const Peer& peer);
  // `address` is "unix:PATH", "host:port", or "https://host:port" for TLS under the system's roots.
  // `metadata` goes with every call.
  explicit Client(const std::string& address, std::map<std::string, std::string> metadata = {});

  // Calls the method that takes this request's type. A service that is down fails at once, and one
  // that is frozen within seconds. If it succeeds, `replica` is told which one answered.
  template <typename Response>
  Task<absl::StatusOr<Response>> Call(const google::protobuf::Message& request,
                                      absl::Duration timeout,
                                      std::string* replica = nullptr) const {
    Response response;
    CO_RETURN_IF_ERROR(co_await Invoke(request, response, timeout, replica));
    co_return response;
  }

  // A client of one replica, as Call named it in this process or another, even while that replica
  // drains. An empty name gives a copy of this client. It is cheap.
  Client At(const std::string& replica) const;

  // OK if the service's standard health check says that it is serving.
  Task<absl::Status> CheckHealth(absl::Duration timeout) const;

 private:
  Task<absl::Status> Invoke(const google::protobuf::Message& request,
                            google::protobuf::Message& response, absl::Duration timeout,
                            std::string* replica) const;

  std::shared_ptr<Replicas> replicas_;
  std::map<std::string, std::string> metadata_;
};

}  // namespace tollbox::rpc
