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
// How long after a deadline gRPC may take to report it.
constexpr absl::Duration kTimeToEndCall = absl::Seconds(1);

bool FitsInBatch(const MethodDescriptor& method, const Message& request) {
  // gRPC answers health checks itself.
  return method.input_type() != grpc::health::v1::HealthCheckRequest::descriptor() &&
         request.ByteSizeLong() <= kMaxBatchedRequestBytes;
}

// What gRPC uses until it ends a call.
struct LoneCall {
  grpc::ClientContext context;
  grpc::ByteBuffer sent, received;
  grpc::Status status;
  Latch ended;
};

Task<absl::Status> CallAlone(const Replicas::Route& route,
                             const std::map<std::string, std::string>& metadata,
                             const MethodDescriptor& method, const Message& request,
                             Message& response, absl::Duration timeout, std::string* replica) {
  const auto call = std::make_shared<LoneCall>();
  grpc::ClientContext& context = call->context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  for (const auto& [name, value] : metadata) context.AddMetadata(name, value);
  const std::string trace(co_await CurrentTrace());
  if (!trace.empty()) context.AddMetadata("traceparent", trace);
  call->sent = Serialize(request);
  grpc::GenericStub(route.channel)
      .UnaryCall(&context, PathOf(method), {}, &call->sent, &call->received,
                 [call](grpc::Status result) {
                   call->status = std::move(result);
                   call->ended.Set();
                 });
  // gRPC ends no call while a write to its socket is under way, not even at the deadline, and its
  // pings wait behind that write too. So a frozen server with a full buffer would hold it for ever.
  if (!co_await call->ended.WaitFor(timeout + kTimeToEndCall)) {
    ++*route.overdue_calls;
    Spawn(call->ended.Wait(), [call, overdue = route.overdue_calls] { --*overdue; });
    co_return absl::DeadlineExceededError("Deadline Exceeded");
  }
  CO_RETURN_IF_ERROR(FromGrpc(call->status));
  if (replica != nullptr) *replica = route.ReplicaBehind(context.peer());
  co_return Parse(call->received, response) ? absl::OkStatus()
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
  if (route.IsStalled()) co_return absl::UnavailableError("the server takes no more bytes");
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
