#include "common/rpc/client.h"

#include <absl/time/clock.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "common/async/latch.h"
#include "common/rpc/server.h"
#include "common/rpc/wire.h"
#include "grpc/health/v1/health.pb.h"

namespace tollbox::rpc {
namespace {

std::shared_ptr<grpc::Channel> Connect(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(Server::kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 200);
  // A proxy in the environment is meant for the internet, not for our own services.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(ToTarget(address), grpc::InsecureChannelCredentials(),
                                   arguments);
}

}  // namespace

struct Client::Channel {
  Task<absl::Status> Call(std::string path, const google::protobuf::Message& request,
                          google::protobuf::Message& response, absl::Duration timeout) {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
    for (const auto& [name, value] : metadata) context.AddMetadata(name, value);
    const grpc::ByteBuffer sent = Serialize(request);
    grpc::ByteBuffer received;
    grpc::Status status;
    const Latch done;
    stub.UnaryCall(&context, path, {}, &sent, &received, [&status, done](grpc::Status result) {
      status = std::move(result);
      done.Set();
    });
    co_await done.Wait();
    if (!status.ok()) {
      co_return absl::Status(static_cast<absl::StatusCode>(status.error_code()),
                             status.error_message());
    }
    co_return Parse(received, response) ? absl::OkStatus()
                                        : absl::InternalError("the reply is malformed");
  }

  grpc::GenericStub stub;
  std::map<std::string, std::string> metadata;
};

Client::Client(const std::string& address, std::map<std::string, std::string> metadata)
    : channel_(
          std::make_unique<Channel>(grpc::GenericStub(Connect(address)), std::move(metadata))) {}

Client::~Client() = default;

Task<absl::Status> Client::Invoke(const google::protobuf::Message& request,
                                  google::protobuf::Message& response,
                                  absl::Duration timeout) const {
  return channel_->Call(PathOf(MethodFor(request, response)), request, response, timeout);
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
