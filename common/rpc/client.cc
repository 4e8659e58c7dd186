#include "common/rpc/client.h"

#include <absl/time/clock.h>
#include <grpcpp/generic/generic_stub.h>

#include "common/async/latch.h"
#include "common/rpc/replicas.h"
#include "common/rpc/wire.h"
#include "grpc/health/v1/health.pb.h"

namespace tollbox::rpc {
namespace {

using google::protobuf::Message;
using google::protobuf::MethodDescriptor;

// A larger request would hold up the others, and gain nothing.
constexpr size_t kMaxBatchedRequestBytes = 64 << 10;

bool FitsInBatch(const MethodDescriptor& method, const Message& request) {
  // gRPC answers health checks itself.
  return method.input_type() != grpc::health::v1::HealthCheckRequest::descriptor() &&
         request.ByteSizeLong() <= kMaxBatchedRequestBytes;
}

Task<absl::Status> CallAlone(const Replicas::Route& route,
                             const std::map<std::string, std::string>& metadata,
                             const MethodDescriptor& method, const Message& request,
                             Message& response, absl::Duration timeout, std::string* replica) {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  for (const auto& [name, value] : metadata) context.AddMetadata(name, value);
  const std::string trace(co_await CurrentTrace());
  if (!trace.empty()) context.AddMetadata("traceparent", trace);
  const std::string path = PathOf(method);
  const grpc::ByteBuffer sent = Serialize(request);
  grpc::ByteBuffer received;
  grpc::Status status;
  const Latch done;
  grpc::GenericStub(route.channel)
      .UnaryCall(&context, path, {}, &sent, &received, [&status, done](grpc::Status result) {
        status = std::move(result);
        done.Set();
      });
  co_await done.Wait();
  CO_RETURN_IF_ERROR(FromGrpc(status));
  if (replica != nullptr) *replica = route.ReplicaBehind(context.peer());
  co_return Parse(received, response) ? absl::OkStatus()
                                      : absl::InternalError("the reply is malformed");
}

}  // namespace

Client::Client(const Peer& peer) : replicas_(std::make_shared<Replicas>(peer)) {}

Client::Client(const std::string& address, std::map<std::string, std::string> metadata)
    : replicas_(std::make_shared<Replicas>(Peer{.addresses = {address}})),
      metadata_(std::move(metadata)) {}

Client Client::At(const std::string& replica) const {
  Client one = *this;
  if (!replica.empty()) one.replicas_ = replicas_->Only(replica);
  return one;
}

Task<absl::Status> Client::Invoke(const Message& request, Message& response, absl::Duration timeout,
                                  std::string* replica) const {
  const google::protobuf::MethodDescriptor& method = MethodFor(request, response);
  const Replicas::Route& route = replicas_->Pick();
  // A stream stays with one replica, so a call that is there to choose one goes by itself.
  const bool chooses = replica != nullptr && route.IsBalanced();
  if (route.batches == nullptr || chooses || !FitsInBatch(method, request)) {
    co_return co_await CallAlone(route, metadata_, method, request, response, timeout, replica);
  }
  CO_RETURN_IF_ERROR(co_await route.batches->Call(method, request, response, timeout));
  if (replica != nullptr) *replica = route.address;
  co_return absl::OkStatus();
}

Task<absl::Status> Client::CheckHealth(absl::Duration timeout) const {
  using grpc::health::v1::HealthCheckResponse;
  CO_ASSIGN_OR_RETURN(
      const HealthCheckResponse health,
      co_await Call<HealthCheckResponse>(grpc::health::v1::HealthCheckRequest(), timeout));
  co_return health.status() == HealthCheckResponse::SERVING ? absl::OkStatus()
                                                            : absl::UnavailableError("not serving");
}

}  // namespace tollbox::rpc
