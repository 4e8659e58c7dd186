#pragma once

#include <grpcpp/impl/service_type.h>

#include <atomic>
#include <string>
#include <unordered_map>

#include "common/rpc/server/call.h"

namespace tollbox::rpc {

// Serves tollbox.batch.v1.BatchService, by handing each call to its own endpoint.
class BatchService final : public grpc::Service {
 public:
  explicit BatchService(const Server::Options& options);

  // Before the server starts. One that streams its reply is left out.
  void Add(const Endpoint& endpoint);
  bool has_open_streams() const { return open_streams_ > 0; }

 private:
  class Stream;

  const Server::Options& options_;
  const std::string path_;
  std::unordered_map<std::string, const Endpoint*> endpoints_;
  std::atomic<int> open_streams_ = 0;
};

}  // namespace tollbox::rpc
