#include "common/rpc/server/server.h"

#include <absl/log/absl_check.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/passive_listener.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>

#include <future>
#include <map>

#include "common/rpc/credentials.h"
#include "common/rpc/server/batch_service.h"
#include "common/rpc/server/call.h"
#include "common/rpc/server/listener.h"
#include "common/rpc/wire.h"
#include "grpc/health/v1/health.pb.h"

namespace tollbox::rpc {
namespace {

// A client looks its peer's name up again, and shows its certificate again, only when a connection
// ends. Open calls finish on the old one.
constexpr int kConnectionAgeMs = 60'000;
// Only reflection is synchronous, and takes a thread for each open stream. Health checks and our
// own methods are callbacks, which this does not count.
constexpr int kMaxReflectionThreads = 16;
// For the last reply to reach its client before a stop closes the connections.
constexpr std::chrono::seconds kStopLinger(2);

void TuneForServices(grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  builder.AddChannelArgument(kPingTimeoutArgument, kPingTimeoutMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Pings that queued while we were frozen arrive together, and are no abuse.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, kConnectionAgeMs);
}

void TuneForStrangers(grpc::ServerBuilder& builder, grpc::ResourceQuota& quota) {
  // A last resort. What bounds a call that `admit` keeps waiting is a window that cannot grow.
  quota.Resize(2 * kMaxMessageBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 256);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 75'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
}

}  // namespace

struct Server::Impl {
  void Adopt(UniqueFd socket, const std::string& address) const {
    if (!options.accept(socket.get(), address)) return;
    adopter->AcceptConnectedFd(socket.release()).IgnoreError();
  }

  bool IsIdle() const {
    return !batches.has_open_streams() && std::ranges::none_of(services, [](const auto& named) {
      return named.second.has_open_calls();
    });
  }

  telemetry::Registry& metrics;
  Options options;
  std::map<const google::protobuf::ServiceDescriptor*, Service> services;
  BatchService batches{options};
  std::unique_ptr<grpc::Server> server;
  // Only with Options::accept.
  std::unique_ptr<grpc::experimental::PassiveListener> adopter;
  std::unique_ptr<Listener> listener;
};

Server::Server(telemetry::Registry& metrics) : impl_(std::make_unique<Impl>(metrics)) {}

Server::~Server() { Stop(absl::ZeroDuration()); }

void Server::Add(Method method) {
  const google::protobuf::MethodDescriptor& descriptor =
      MethodFor(*method.request, *method.response);
  impl_->services[descriptor.service()].Add(
      {std::move(method), descriptor, impl_->options, impl_->metrics});
}

void Server::Restrict(std::initializer_list<std::string_view> methods,
                      const std::vector<std::string>& callers) {
  size_t found = 0;
  for (auto& [descriptor, service] : impl_->services) {
    for (Endpoint& endpoint : service.endpoints()) {
      if (!std::ranges::contains(methods, endpoint.name)) continue;
      endpoint.callers = callers;
      ++found;
    }
  }
  ABSL_CHECK(found == methods.size() && !callers.empty());
}

absl::Status Server::Start(const std::string& address) { return Start(address, Options()); }

absl::Status Server::Start(const std::string& address, Options options) {
  impl_->options = std::move(options);
  const Options& chosen = impl_->options;
  grpc::EnableDefaultHealthCheckService(true);
  // gRPC answers health checks itself, but has no descriptor of them to show through reflection.
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  const auto credentials = ServerCredentialsFor(chosen.identity.get());
  if (chosen.accept && !address.starts_with("unix:")) {
    builder.experimental().AddPassiveListener(credentials, impl_->adopter);
  } else {
    builder.AddListeningPort(ToTarget(address), credentials);
  }
  builder.SetMaxReceiveMessageSize(static_cast<int>(chosen.max_request_bytes));
  // Two stacks on one port must fail, not share its callers.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
  if (!chosen.callers.empty()) TuneForServices(builder);
  if (chosen.stream_window_bytes > 0) {
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, chosen.stream_window_bytes);
  }
  grpc::ResourceQuota quota;
  if (chosen.admit) TuneForStrangers(builder, quota);
  builder.SetResourceQuota(quota.SetMaxThreads(kMaxReflectionThreads));
  for (auto& [descriptor, service] : impl_->services) {
    ABSL_CHECK_EQ(std::ssize(service.endpoints()), descriptor->method_count())
        << descriptor->full_name();
    builder.RegisterService(&service);
    for (const Endpoint& endpoint : service.endpoints()) impl_->batches.Add(endpoint);
  }
  // Strangers' calls must each pass `admit`, and the limits on streams.
  if (!chosen.callers.empty() && !chosen.admit) builder.RegisterService(&impl_->batches);
  impl_->server = builder.BuildAndStart();
  if (impl_->server == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", address,
                     "; is it a free host:port, or a unix:PATH in a folder of ours?"));
  }
  if (impl_->adopter != nullptr) {
    auto listener = Listener::Start(address, std::bind_front(&Impl::Adopt, impl_.get()));
    if (!listener.ok()) {
      return absl::UnavailableError(
          absl::StrCat("cannot listen on ", address, ": ", listener.status().message()));
    }
    impl_->listener = *std::move(listener);
  }
  impl_->server->GetHealthCheckService()->SetServingStatus("liveness", true);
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
  impl_->listener.reset();
  impl_->adopter.reset();
  const auto deadline = absl::ToChronoTime(absl::Now() + grace);
  const auto stopped = std::async(std::launch::async, [&] { impl_->server->Shutdown(deadline); });
  // Shutdown also waits for streams of reflection and health, which anyone can leave open.
  for (bool was_idle = impl_->IsIdle();
       stopped.wait_for(kStopLinger) != std::future_status::ready;) {
    const bool idle = impl_->IsIdle();
    if (std::exchange(was_idle, idle) && idle)
      grpc_server_cancel_all_calls(impl_->server->c_server());
  }
  impl_->server.reset();
}

}  // namespace tollbox::rpc
