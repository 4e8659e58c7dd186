#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <google/protobuf/message.h>

#include <map>
#include <memory>
#include <string>

#include "common/async/task.h"

namespace tollbox::rpc {

// The one way to call another service. Safe to use from any thread.
class Client {
 public:
  // `address` is "unix:PATH" or "host:port". It connects when first used, and reconnects quickly.
  // `metadata` goes with every call.
  explicit Client(const std::string& address, std::map<std::string, std::string> metadata = {});
  ~Client();

  // Calls the method that takes this request's type. A service that is down fails at once.
  template <typename Response>
  Task<absl::StatusOr<Response>> Call(const google::protobuf::Message& request,
                                      absl::Duration timeout) const {
    Response response;
    CO_RETURN_IF_ERROR(co_await Invoke(request, response, timeout));
    co_return response;
  }

  // OK if the service's standard health check says that it is serving.
  Task<absl::Status> CheckHealth(absl::Duration timeout) const;

 private:
  Task<absl::Status> Invoke(const google::protobuf::Message& request,
                            google::protobuf::Message& response, absl::Duration timeout) const;

  struct Channel;
  std::unique_ptr<Channel> channel_;
};

}  // namespace tollbox::rpc
