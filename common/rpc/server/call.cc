#include "common/rpc/server/call.h"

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

// gRPC does not show how far a message has got, so a stranger has a deadline for the whole of it.
constexpr double kSlowestReadBytesPerSecond = 64 << 10;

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

// One call, from its headers to its end. Every kind is served as a stream both ways, which looks
// the same on the wire, so that no request is buffered before it is admitted. gRPC ends its life
// through OnDone.
class Call final : public grpc::ServerBidiReactor<ByteBuffer, ByteBuffer> {
 public:
  Call(grpc::CallbackServerContext& call, std::atomic<int>& open_calls)
      : call_(call), open_calls_(open_calls) {
    ++open_calls_;
  }
  ~Call() override { --open_calls_; }

  Task<> Answer(const Endpoint& endpoint) {
    const absl::Time start = absl::Now();
    absl::Status status = co_await Admit(endpoint);
    const std::string trace = status.ok() ? TraceIn(context_.metadata) : "";
    co_await SetTrace(trace);
    if (status.ok()) status = co_await Handle(endpoint.method);

    AddMetadataOnce();
    endpoint.Record(status, start, trace);
    if (reply_.Valid() && !endpoint.options.admit) {
      StartWriteAndFinish(&reply_, {}, grpc::Status::OK);
    } else {
      if (reply_.Valid()) co_await WriteBytes(reply_);
      Finish(ToGrpc(status));
    }
  }

 private:
  Task<absl::Status> Admit(const Endpoint& endpoint) {
    const Caller caller(call_, endpoint.options);
    context_.peer = caller.peer;
    for (const auto& [name, value] : call_.client_metadata()) {
      context_.metadata.emplace_back(std::string(name.data(), name.size()),
                                     std::string(value.data(), value.size()));
    }
    if (!endpoint.IsOpenTo(caller)) co_return endpoint.Refuse(caller);
    if (!endpoint.options.admit) co_return (co_await Await(absl::InfiniteDuration())).status();
    co_return co_await endpoint.options.admit(context_, std::bind_front(&Call::AwaitFirst, this));
  }

  // A client gets as long to take each message as it got to send its request.
  Task<absl::StatusOr<size_t>> AwaitFirst(absl::Duration timeout) {
    write_timeout_ = timeout;
    return Await(timeout);
  }

  Task<absl::Status> Handle(const Server::Method& method) {
    const std::unique_ptr<Message> request(method.request->New());
    if (!Take(*request)) co_return absl::InvalidArgumentError("the request is malformed");
    if (method.streamer) {
      co_return co_await method.streamer(*request, std::bind_front(&Call::Read, this),
                                         std::bind_front(&Call::Write, this), context_);
    }
    const std::unique_ptr<Message> response(method.response->New());
    CO_RETURN_IF_ERROR(co_await method.handler(*request, *response, context_));
    reply_ = Serialize(*response);
    co_return absl::OkStatus();
  }

  // Waits for the next message. Once it has failed, the call must end.
  Task<absl::StatusOr<size_t>> Await(absl::Duration timeout) {
    read_ = Latch();
    StartRead(&received_);
    if (!co_await read_.WaitFor(timeout)) {
      co_return absl::DeadlineExceededError("the request came too slowly");
    }
    if (!received_.Valid()) co_return absl::CancelledError("no request came");
    co_return received_.Length();
  }

  bool Take(Message& message) {
    const bool sound = Parse(received_, message);
    received_.Clear();
    return sound;
  }

  Task<bool> Read(Message& message) {
    if (!(co_await Await(absl::InfiniteDuration())).ok()) co_return false;
    if (Take(message)) co_return true;
    call_.TryCancel();
    co_return false;
  }

  Task<bool> Write(const Message& message) {
    if (!open_) co_return false;
    AddMetadataOnce();
    const ByteBuffer bytes = Serialize(message);
    co_return co_await WriteBytes(bytes);
  }

  Task<bool> WriteBytes(const ByteBuffer& bytes) {
    const absl::Duration timeout =
        write_timeout_ +
        absl::Seconds(static_cast<double>(bytes.Length()) / kSlowestReadBytesPerSecond);
    written_ = Latch();
    StartWrite(&bytes);
    if (!co_await written_.WaitFor(timeout)) call_.TryCancel();
    co_await written_.Wait();
    co_return open_;
  }

  void AddMetadataOnce() {
    if (std::exchange(has_metadata_, true)) return;
    for (const auto& [name, value] : context_.reply_metadata) call_.AddInitialMetadata(name, value);
  }

  // These set a copy of the latch, since the next read or write replaces it.
  void OnReadDone(bool ok) override {
    if (!ok) received_.Clear();
    Latch(read_).Set();
  }
  void OnWriteDone(bool ok) override {
    open_ = ok;
    Latch(written_).Set();
  }
  void OnCancel() override { cancelled_.request_stop(); }
  void OnDone() override { delete this; }

  grpc::CallbackServerContext& call_;
  std::atomic<int>& open_calls_;
  absl::Duration write_timeout_ = absl::InfiniteDuration();
  std::stop_source cancelled_;
  Context context_{.cancelled = cancelled_.get_token()};
  ByteBuffer received_;
  // A reply that is not streamed. Between services it leaves together with the status.
  ByteBuffer reply_;
  Latch read_;
  Latch written_;
  bool open_ = true;
  bool has_metadata_ = false;
};

grpc::internal::MethodHandler* NewHandler(const Endpoint& endpoint, std::atomic<int>& open_calls) {
  return new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
      [&endpoint, &open_calls](grpc::CallbackServerContext* context) {
        auto* call = new Call(*context, open_calls);
        Spawn(call->Answer(endpoint));
        return call;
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
                                   {{"method", path}})) {
  for (int code = 1; code <= static_cast<int>(absl::StatusCode::kUnauthenticated); ++code) {
    CallCounter(metrics, path, static_cast<absl::StatusCode>(code));
  }
}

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
  AddMethod(new grpc::internal::RpcServiceMethod(
      endpoint.path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
  MarkMethodRawCallback(static_cast<int>(endpoints_.size()) - 1, NewHandler(endpoint, open_calls_));
}

}  // namespace tollbox::rpc
