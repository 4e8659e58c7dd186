#include "common/rpc/call.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <grpcpp/impl/server_callback_handlers.h>
#include <grpcpp/server_context.h>

#include "common/async/latch.h"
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

bool IsMutual(const Server::Options& options) {
  return options.identity != nullptr && options.identity->mutual();
}

const std::vector<std::string>& CallersOf(const Endpoint& endpoint) {
  return endpoint.callers.empty() ? endpoint.options.callers : endpoint.callers;
}

std::string TraceIn(const Metadata& metadata) {
  const auto found = std::ranges::find(metadata, "traceparent", &Metadata::value_type::first);
  return found == metadata.end() ? "" : telemetry::CleanTraceparent(found->second);
}

// One call, from its request to its end. gRPC ends its life through OnDone.
template <typename Reactor>
class Call : public Reactor {
 public:
  explicit Call(grpc::CallbackServerContext& call) : call_(call) {}

  Task<> Answer(const Endpoint& endpoint, const ByteBuffer& received) {
    const absl::Time start = absl::Now();
    const Caller caller(call_, endpoint.options);
    Context context{.peer = caller.peer, .cancelled = cancelled_.get_token()};
    for (const auto& [name, value] : call_.client_metadata()) {
      context.metadata.emplace_back(std::string(name.data(), name.size()),
                                    std::string(value.data(), value.size()));
    }
    const std::unique_ptr<Message> request(endpoint.method.request->New());
    absl::Status status = endpoint.IsOpenTo(caller) ? absl::OkStatus() : endpoint.Refuse(caller);
    if (status.ok() && endpoint.options.admit) {
      status = endpoint.options.admit(context, received.Length());
    }
    const std::string trace = status.ok() ? TraceIn(context.metadata) : "";
    co_await SetTrace(trace);
    if (status.ok() && !Parse(received, *request)) {
      status = absl::InvalidArgumentError("the request is malformed");
    }
    if (status.ok()) status = co_await Handle(endpoint.method, *request, context);

    AddMetadataOnce(context);
    endpoint.Record(status, start, trace);
    this->Finish(ToGrpc(status));
  }

 protected:
  virtual Task<absl::Status> Handle(const Server::Method& method, Message& request,
                                    Context& context) = 0;

  void AddMetadataOnce(const Context& context) {
    if (std::exchange(has_metadata_, true)) return;
    for (const auto& [name, value] : context.reply_metadata) call_.AddInitialMetadata(name, value);
  }

 private:
  void OnCancel() override { cancelled_.request_stop(); }
  void OnDone() override { delete this; }

  grpc::CallbackServerContext& call_;
  std::stop_source cancelled_;
  bool has_metadata_ = false;
};

class UnaryCall final : public Call<grpc::ServerUnaryReactor> {
 public:
  UnaryCall(grpc::CallbackServerContext& call, ByteBuffer& reply) : Call(call), reply_(reply) {}

 private:
  Task<absl::Status> Handle(const Server::Method& method, Message& request,
                            Context& context) override {
    const std::unique_ptr<Message> response(method.response->New());
    CO_RETURN_IF_ERROR(co_await method.handler(request, *response, context));
    reply_ = Serialize(*response);
    co_return absl::OkStatus();
  }

  ByteBuffer& reply_;
};

class StreamingCall final : public Call<grpc::ServerWriteReactor<ByteBuffer>> {
 public:
  using Call::Call;

 private:
  Task<absl::Status> Handle(const Server::Method& method, Message& request,
                            Context& context) override {
    return method.streamer(
        request, std::bind_front(&StreamingCall::Write, this, std::cref(context)), context);
  }

  Task<bool> Write(const Context& context, const Message& message) {
    if (!open_) co_return false;
    AddMetadataOnce(context);
    const ByteBuffer bytes = Serialize(message);
    written_ = Latch();
    StartWrite(&bytes);
    co_await written_.Wait();
    co_return open_;
  }

  void OnWriteDone(bool ok) override {
    open_ = ok;
    // The next write replaces it.
    Latch(written_).Set();
  }

  Latch written_;
  bool open_ = true;
};

grpc::internal::MethodHandler* NewHandler(const Endpoint& endpoint) {
  const auto start = [&endpoint](auto* call, const ByteBuffer& request) {
    Spawn(call->Answer(endpoint, request));
    return call;
  };
  if (endpoint.method.streamer) {
    return new grpc::internal::CallbackServerStreamingHandler<ByteBuffer, ByteBuffer>(
        [start](grpc::CallbackServerContext* context, const ByteBuffer* request) {
          return start(new StreamingCall(*context), *request);
        });
  }
  return new grpc::internal::CallbackUnaryHandler<ByteBuffer, ByteBuffer>(
      [start](grpc::CallbackServerContext* context, const ByteBuffer* request, ByteBuffer* reply) {
        return start(new UnaryCall(*context, *reply), *request);
      });
}

}  // namespace

Caller::Caller(const grpc::CallbackServerContext& call, const Server::Options& options)
    : peer(call.peer()) {
  if (!IsMutual(options)) return;
  const auto certificate = call.auth_context();
  for (const grpc::string_ref& name :
       certificate->FindPropertyValues(GRPC_PEER_DNS_PROPERTY_NAME)) {
    names.emplace_back(name.data(), name.size());
  }
}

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

bool Endpoint::IsOpenTo(const Caller& caller) const {
  return !IsMutual(options) || std::ranges::any_of(CallersOf(*this), [&](const auto& service) {
    return std::ranges::contains(caller.names, tls::NameOf(service));
  });
}

absl::Status Endpoint::Refuse(const Caller& caller) const {
  log::Warning("refused a caller's certificate", {{"method", path}, {"peer", caller.peer}});
  return absl::PermissionDeniedError(
      absl::StrCat(name, " is open only to ", absl::StrJoin(CallersOf(*this), " and ")));
}

void Endpoint::Record(const absl::Status& status, absl::Time start, std::string_view trace) const {
  const absl::Duration took = absl::Now() - start;
  (status.ok() ? successes : CallCounter(metrics, path, status.code())).Increment();
  seconds.Observe(absl::ToDoubleSeconds(took));
  if (!telemetry::IsSampled(trace)) return;
  log::Info("call", {{"trace_id", telemetry::TraceId(trace)},
                     {"method", path},
                     {"code", absl::StatusCodeToString(status.code())},
                     {"ms", absl::ToInt64Milliseconds(took)}});
}

void Service::Add(Endpoint added) {
  const Endpoint& endpoint = endpoints_.emplace_back(std::move(added));
  using Kind = grpc::internal::RpcMethod;
  AddMethod(new grpc::internal::RpcServiceMethod(
      endpoint.path.c_str(), endpoint.method.streamer ? Kind::SERVER_STREAMING : Kind::NORMAL_RPC,
      nullptr));
  MarkMethodRawCallback(static_cast<int>(endpoints_.size()) - 1, NewHandler(endpoint));
}

}  // namespace tollbox::rpc
