#include "common/rpc/call.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <grpcpp/impl/server_callback_handlers.h>
#include <grpcpp/server_context.h>

#include "common/rpc/wire.h"
#include "common/telemetry/log.h"
#include "common/telemetry/trace.h"
#include "common/tls/identity.h"

namespace tollbox::rpc {
namespace {

using google::protobuf::Message;
using grpc::ByteBuffer;

telemetry::Counter& CallCounter(telemetry::Registry& metrics, const std::string& path,
                                absl::StatusCode code) {
  return metrics.GetCounter("tollbox_grpc_calls_total", "gRPC calls answered.",
                            {{"method", path}, {"code", absl::StatusCodeToString(code)}});
}

absl::Status CheckCaller(const Endpoint& endpoint, const grpc::CallbackServerContext& call) {
  const Server::Options& options = endpoint.options;
  if (options.identity == nullptr || !options.identity->mutual()) return absl::OkStatus();
  const auto& callers = endpoint.callers.empty() ? options.callers : endpoint.callers;
  const auto certificate = call.auth_context();
  for (const grpc::string_ref& name :
       certificate->FindPropertyValues(GRPC_PEER_DNS_PROPERTY_NAME)) {
    for (const std::string& caller : callers) {
      if (name == tls::NameOf(caller)) return absl::OkStatus();
    }
  }
  log::Warning("refused a caller's certificate",
               {{"method", endpoint.path}, {"peer", call.peer()}});
  return absl::PermissionDeniedError(
      absl::StrCat(endpoint.name, " is open only to ", absl::StrJoin(callers, " and ")));
}

std::string TraceIn(const Metadata& metadata) {
  const auto found = std::ranges::find(metadata, "traceparent", &Metadata::value_type::first);
  return found == metadata.end() ? "" : telemetry::CleanTraceparent(found->second);
}

// One call, from its request to its end. gRPC ends its life through OnDone.
class Call final : public grpc::ServerUnaryReactor {
 public:
  Task<> Answer(const Endpoint& endpoint, grpc::CallbackServerContext& call,
                const ByteBuffer& received, ByteBuffer& reply) {
    const absl::Time start = absl::Now();
    Context context{.peer = call.peer(), .cancelled = cancelled_.get_token()};
    for (const auto& [name, value] : call.client_metadata()) {
      context.metadata.emplace_back(std::string(name.data(), name.size()),
                                    std::string(value.data(), value.size()));
    }
    const std::unique_ptr<Message> request(endpoint.method.request->New());
    const std::unique_ptr<Message> response(endpoint.method.response->New());
    absl::Status status = CheckCaller(endpoint, call);
    if (status.ok() && endpoint.options.admit) {
      status = endpoint.options.admit(context, received.Length());
    }
    const std::string trace = status.ok() ? TraceIn(context.metadata) : "";
    co_await SetTrace(trace);
    if (status.ok() && !Parse(received, *request)) {
      status = absl::InvalidArgumentError("the request is malformed");
    }
    if (status.ok()) status = co_await endpoint.method.handler(*request, *response, context);

    if (status.ok()) reply = Serialize(*response);
    for (const auto& [name, value] : context.reply_metadata) call.AddInitialMetadata(name, value);
    Record(endpoint, status, absl::Now() - start, trace);
    Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())});
  }

 private:
  static void Record(const Endpoint& endpoint, const absl::Status& status, absl::Duration took,
                     std::string_view trace) {
    (status.ok() ? endpoint.successes : CallCounter(endpoint.metrics, endpoint.path, status.code()))
        .Increment();
    endpoint.seconds.Observe(absl::ToDoubleSeconds(took));
    if (!telemetry::IsSampled(trace)) return;
    log::Info("call", {{"trace_id", telemetry::TraceId(trace)},
                       {"method", endpoint.path},
                       {"code", absl::StatusCodeToString(status.code())},
                       {"ms", absl::ToInt64Milliseconds(took)}});
  }

  void OnCancel() override { cancelled_.request_stop(); }
  void OnDone() override { delete this; }

  std::stop_source cancelled_;
};

}  // namespace

Endpoint::Endpoint(Server::Method method, const google::protobuf::MethodDescriptor& descriptor,
                   const Server::Options& options, telemetry::Registry& metrics)
    : method(std::move(method)),
      name(descriptor.name()),
      path(PathOf(descriptor)),
      options(options),
      metrics(metrics),
      successes(CallCounter(metrics, path, absl::StatusCode::kOk)),
      seconds(metrics.GetHistogram("tollbox_grpc_call_seconds", "Time taken to answer a gRPC call.",
                                   {{"method", path}})) {}

void Service::Add(Endpoint added) {
  const Endpoint& endpoint = endpoints_.emplace_back(std::move(added));
  AddMethod(new grpc::internal::RpcServiceMethod(endpoint.path.c_str(),
                                                 grpc::internal::RpcMethod::NORMAL_RPC, nullptr));
  MarkMethodRawCallback(static_cast<int>(endpoints_.size()) - 1,
                        new grpc::internal::CallbackUnaryHandler<ByteBuffer, ByteBuffer>(
                            [&endpoint](grpc::CallbackServerContext* context,
                                        const ByteBuffer* request, ByteBuffer* reply) {
                              auto* call = new Call;
                              Spawn(call->Answer(endpoint, *context, *request, *reply));
                              return call;
                            }));
}

}  // namespace tollbox::rpc
