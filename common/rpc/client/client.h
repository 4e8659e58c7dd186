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

// A call whose request or reply is a stream. Each side waits while the other has no room. Take one
// step at a time. Dropping it before Finish cancels the call.
class Stream {
 public:
  // These give false once the call is over, and then Finish says why.
  Task<bool> Write(const google::protobuf::Message& message);
  Task<bool> Read(google::protobuf::Message& message);
  // Ends the call, and the step that is under way. Any thread may call it.
  void Cancel() const;
  // Says that the request is whole.
  void EndWrites();
  // REQUIRES: all of the reply was read.
  Task<absl::Status> Finish();

 private:
  friend class Client;
  class Reactor;
  explicit Stream(std::shared_ptr<Reactor> reactor) : reactor_(std::move(reactor)) {}

  std::shared_ptr<Reactor> reactor_;
};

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

  // Starts the streaming method that takes this request's type, and sends it as the first message.
  // `timeout` is for each step. Streams have a connection of their own, and are in no batch.
  template <typename Response>
  Task<Stream> Open(const google::protobuf::Message& first, absl::Duration timeout) const {
    return Open(first, Response::default_instance(), timeout);
  }

  // A client of one replica, as Call named it in this process or another, even while that replica
  // drains. An empty name gives a copy of this client. It is cheap.
  Client At(const std::string& replica) const;

  // OK if the service's standard health check says that it is serving.
  Task<absl::Status> CheckHealth(absl::Duration timeout) const;

 private:
  Task<Stream> Open(const google::protobuf::Message& first,
                    const google::protobuf::Message& response, absl::Duration timeout) const;
  Task<absl::Status> Invoke(const google::protobuf::Message& request,
                            google::protobuf::Message& response, absl::Duration timeout,
                            std::string* replica) const;

  std::shared_ptr<Replicas> replicas_;
  std::map<std::string, std::string> metadata_;
};

}  // namespace tollbox::rpc
