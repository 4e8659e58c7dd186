#include "common/rpc/server.h"

#include <absl/log/absl_check.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/server_callback_handlers.h>
#include <grpcpp/server_builder.h>

#include <deque>
#include <map>

#include "common/rpc/wire.h"
#include "grpc/health/v1/health.pb.h"

namespace tollbox::rpc {
namespace {

using google::protobuf::Message;

struct Endpoint {
  Server::Method method;
  std::string path;
  telemetry::Registry& metrics;
  telemetry::Counter& successes;
  telemetry::Histogram& seconds;
};

telemetry::Counter& CallCounter(telemetry::Registry& metrics, const std::string& path,
                                absl::StatusCode code) {
  return metrics.GetCounter("tollbox_grpc_calls_total", "gRPC calls answered.",
                            {{"method", path}, {"code", absl::StatusCodeToString(code)}});
}

// One call, from its request to its reply. gRPC ends its life through OnDone.
class Call final : public grpc::ServerUnaryReactor {
 public:
  Task<> Answer(const Endpoint& endpoint, grpc::CallbackServerContext& call,
                const grpc::ByteBuffer& received, grpc::ByteBuffer& reply) {
    const absl::Time start = absl::Now();
    Context context{.peer = call.peer(), .cancelled = cancelled_.get_token()};
    for (const auto& [name, value] : call.client_metadata()) {
      context.metadata.emplace_back(std::string(name.data(), name.size()),
                                    std::string(value.data(), value.size()));
    }
    const std::unique_ptr<Message> request(endpoint.method.request->New());
    const std::unique_ptr<Message> response(endpoint.method.response->New());
    absl::Status status = absl::InvalidArgumentError("the request is malformed");
    if (Parse(received, *request)) {
      status = co_await endpoint.method.handler(*request, *response, context);
    }

    if (status.ok()) reply = Serialize(*response);
    for (const auto& [name, value] : context.reply_metadata) call.AddInitialMetadata(name, value);
    (status.ok() ? endpoint.successes : CallCounter(endpoint.metrics, endpoint.path, status.code()))
        .Increment();
    endpoint.seconds.Observe(absl::ToDoubleSeconds(absl::Now() - start));
    Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())});
  }

 private:
  void OnCancel() override { cancelled_.request_stop(); }
  void OnDone() override { delete this; }

  std::stop_source cancelled_;
};

// What a generated stub would be, made from descriptors at run time.
class Service final : public grpc::Service {
 public:
  void Add(Endpoint added) {
    const Endpoint& endpoint = endpoints_.emplace_back(std::move(added));
    AddMethod(new grpc::internal::RpcServiceMethod(endpoint.path.c_str(),
                                                   grpc::internal::RpcMethod::NORMAL_RPC, nullptr));
    MarkMethodRawCallback(
        size() - 1, new grpc::internal::CallbackUnaryHandler<grpc::ByteBuffer, grpc::ByteBuffer>(
                        [&endpoint](grpc::CallbackServerContext* context,
                                    const grpc::ByteBuffer* request, grpc::ByteBuffer* reply) {
                          auto* call = new Call;
                          Spawn(call->Answer(endpoint, *context, *request, *reply));
                          return call;
                        }));
  }

  int size() const { return static_cast<int>(endpoints_.size()); }

 private:
  std::deque<Endpoint> endpoints_;
};

}  // namespace

struct Server::Impl {
  telemetry::Registry& metrics;
  std::map<const google::protobuf::ServiceDescriptor*, Service> services;
  std::unique_ptr<grpc::Server> server;
};

Server::Server(telemetry::Registry& metrics) : impl_(std::make_unique<Impl>(metrics)) {}

Server::~Server() { Stop(absl::ZeroDuration()); }

void Server::Add(Method method) {
  const google::protobuf::MethodDescriptor& descriptor =
      MethodFor(*method.request, *method.response);
  const std::string path = PathOf(descriptor);
  telemetry::Registry& metrics = impl_->metrics;
  impl_->services[descriptor.service()].Add(
      {std::move(method), path, metrics, CallCounter(metrics, path, absl::StatusCode::kOk),
       metrics.GetHistogram("tollbox_grpc_call_seconds", "Time taken to answer a gRPC call.",
                            {{"method", path}})});
}

absl::Status Server::Start(const std::string& address, size_t max_request_bytes) {
  grpc::EnableDefaultHealthCheckService(true);
  // gRPC answers health checks itself, but has no descriptor of them to show through reflection.
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.AddListeningPort(ToTarget(address), grpc::InsecureServerCredentials());
  builder.SetMaxReceiveMessageSize(static_cast<int>(max_request_bytes));
  // Two stacks on one port must fail, not share its callers.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  for (auto& [descriptor, service] : impl_->services) {
    ABSL_CHECK_EQ(service.size(), descriptor->method_count()) << descriptor->full_name();
    builder.RegisterService(&service);
  }
  impl_->server = builder.BuildAndStart();
  if (impl_->server == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", address,
                     "; is it a free host:port, or a unix:PATH in a folder of ours?"));
  }
  SetServing(true);
  return absl::OkStatus();
}

void Server::SetServing(bool serving) {
  grpc::HealthCheckServiceInterface& health = *impl_->server->GetHealthCheckService();
  health.SetServingStatus("", serving);
  for (const auto& [descriptor, service] : impl_->services) {
    health.SetServingStatus(std::string(descriptor->full_name()), serving);
  }
}

void Server::Stop(absl::Duration grace) {
  if (impl_->server == nullptr) return;
  impl_->server->Shutdown(absl::ToChronoTime(absl::Now() + grace));
  impl_->server.reset();
}

}  // namespace tollbox::rpc
