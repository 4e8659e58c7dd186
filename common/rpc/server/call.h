#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>

#include <atomic>
#include <deque>
#include <string>
#include <vector>

#include "common/rpc/server/server.h"

// How a server answers one call.
namespace tollbox::rpc {

// Who is at the other end of a call.
struct Caller {
  Caller(const grpc::CallbackServerContext& call, const Server::Options& options);

  std::string peer;
  // From its certificate, under mutual TLS.
  std::vector<std::string> names;
};

struct Endpoint {
  Endpoint(Server::Method method, const google::protobuf::MethodDescriptor& descriptor,
           const Server::Options& options, telemetry::Registry& metrics);

  bool IsOpenTo(const Caller& caller) const;
  // Logs that it is not, and gives the error.
  absl::Status Refuse(const Caller& caller) const;
  void Record(const absl::Status& status, absl::Time start, std::string_view trace) const;

  Server::Method method;
  std::string name;
  std::string path;
  // In place of the server's callers, if there are any.
  std::vector<std::string> callers;
  const Server::Options& options;
  telemetry::Registry& metrics;
  telemetry::Counter& successes;
  telemetry::Histogram& seconds;
};

// What a generated stub would be, made from descriptors at run time.
class Service final : public grpc::Service {
 public:
  void Add(Endpoint added);
  std::deque<Endpoint>& endpoints() { return endpoints_; }
  bool has_open_calls() const { return open_calls_ > 0; }

 private:
  std::deque<Endpoint> endpoints_;
  std::atomic<int> open_calls_ = 0;
};

}  // namespace tollbox::rpc
