#include "common/rpc/server/batch_service.h"

#include <absl/synchronization/mutex.h>
#include <absl/time/clock.h>
#include <grpcpp/impl/server_callback_handlers.h>

#include "common/async/cork.h"
#include "common/rpc/backlog.h"
#include "common/rpc/wire.h"
#include "common/telemetry/log.h"
#include "common/telemetry/trace.h"
#include "tollbox/batch/v1/batch.pb.h"

namespace tollbox::rpc {
namespace {

using batch::v1::ExchangeRequest;
using batch::v1::ExchangeResponse;
using google::protobuf::Message;
using grpc::ByteBuffer;

// One that the client would refuse must not end the stream for the other calls.
constexpr size_t kMaxResponseBytes = kMaxMessageBytes - 64;

Task<absl::StatusOr<std::string>> Handle(const Server::Method& method, const std::string& received,
                                         Context& context) {
  const std::unique_ptr<Message> request(method.request->New());
  const std::unique_ptr<Message> response(method.response->New());
  if (!request->ParseFromString(received)) {
    co_return absl::InvalidArgumentError("the request is malformed");
  }
  CO_RETURN_IF_ERROR(co_await method.handler(*request, *response, context));
  std::string bytes = response->SerializeAsString();
  if (bytes.size() > kMaxResponseBytes)
    co_return absl::ResourceExhaustedError("the reply is too large");
  co_return bytes;
}

}  // namespace

// It finishes only when its last handler has, so stopping the server waits for them.
class BatchService::Stream final : public grpc::ServerBidiReactor<ByteBuffer, ByteBuffer>,
                                   public std::enable_shared_from_this<Stream> {
 public:
  Stream(BatchService& service, const grpc::CallbackServerContext& call)
      : service_(service), caller_(call, service.options_) {}

  void Start() {
    self_ = shared_from_this();
    ++service_.open_streams_;
    const auto is_open = [this](const auto& named) { return named.second->IsOpenTo(caller_); };
    if (std::ranges::any_of(service_.endpoints_, is_open)) {
      StartRead(&received_);
    } else {
      log::Warning("refused a caller's certificate", {{"peer", caller_.peer}});
      Finish({grpc::PERMISSION_DENIED, "no method is open to this certificate"});
    }
  }

 private:
  void OnReadDone(bool ok) override {
    ExchangeRequest batch;
    if (ok && !Parse(received_, batch)) {
      batch.Clear();
      status_ = absl::InvalidArgumentError("the batch is malformed");
    }
    const bool more = ok && status_.ok();
    const std::vector<std::stop_token> tokens = Open(batch, more);
    if (more) StartRead(&received_);

    const Cork cork;
    for (const uint64_t id : batch.cancelled()) SourceOf(id).request_stop();
    for (int i = 0; i < batch.calls_size(); ++i) {
      Spawn(Answer(shared_from_this(), std::move(*batch.mutable_calls(i)), tokens[i]));
    }
    if (!more) Advance();
  }

  // Before the next read starts, since that may bring their cancellation or the stream's end.
  std::vector<std::stop_token> Open(const ExchangeRequest& batch, bool more) {
    std::vector<std::stop_token> tokens;
    const absl::MutexLock lock(mutex_);
    for (const batch::v1::Call& call : batch.calls()) {
      const std::stop_source& source = open_.emplace(call.id(), std::stop_source())->second;
      if (cancelled_) source.request_stop();
      tokens.push_back(source.get_token());
    }
    reading_ = more;
    return tokens;
  }

  std::stop_source SourceOf(uint64_t id) {
    const absl::MutexLock lock(mutex_);
    const auto found = open_.find(id);
    return found == open_.end() ? std::stop_source(std::nostopstate) : found->second;
  }

  static Task<> Answer(std::shared_ptr<Stream> self, batch::v1::Call call, std::stop_token stop) {
    absl::StatusOr<std::string> response = co_await self->Dispatch(call, std::move(stop));
    ExchangeResponse part;
    batch::v1::Reply& reply = *part.add_replies();
    reply.set_id(call.id());
    reply.set_code(response.status().raw_code());
    reply.set_response(response.ok() ? *std::move(response)
                                     : std::string(response.status().message()));
    {
      const absl::MutexLock lock(self->mutex_);
      self->open_.erase(self->open_.find(call.id()));
      self->backlog_.Add(part);
    }
    Cork::Defer([self] { self->Advance(); });
  }

  Task<absl::StatusOr<std::string>> Dispatch(const batch::v1::Call& call, std::stop_token stop) {
    if (stop.stop_requested()) co_return absl::CancelledError("its caller has given up");
    const absl::Time start = absl::Now();
    const auto found = service_.endpoints_.find(call.method());
    if (found == service_.endpoints_.end()) co_return absl::UnimplementedError("no such method");
    const Endpoint& endpoint = *found->second;
    const bool is_open = endpoint.IsOpenTo(caller_);
    const std::string trace = is_open ? telemetry::CleanTraceparent(call.traceparent()) : "";
    co_await SetTrace(trace);
    Context context{.peer = caller_.peer, .cancelled = std::move(stop)};
    absl::StatusOr<std::string> response =
        is_open ? co_await Handle(endpoint.method, call.request(), context)
                : endpoint.Refuse(caller_);
    endpoint.Record(response.status(), start, trace);
    co_return response;
  }

  // Starts whatever is next: a write, or the end of the stream.
  void Advance() {
    absl::ReleasableMutexLock lock(mutex_);
    if (writing_) return;
    if (cancelled_) backlog_ = {};
    if (!backlog_.empty()) {
      writing_ = true;
      sent_ = backlog_.Take();
      lock.Release();
      StartWrite(&sent_);
    } else if (!reading_ && open_.empty()) {
      // It stays set, so that nothing follows.
      writing_ = true;
      lock.Release();
      Finish(ToGrpc(status_));
    }
  }

  void OnWriteDone(bool ok) override {
    if (!ok) OnCancel();
    if (const absl::MutexLock lock(mutex_); true) writing_ = false;
    Advance();
  }

  void OnCancel() override {
    absl::ReleasableMutexLock lock(mutex_);
    cancelled_ = true;
    const auto open = open_;
    lock.Release();
    for (const auto& [id, source] : open) source.request_stop();
  }

  void OnDone() override {
    --service_.open_streams_;
    self_.reset();
  }

  BatchService& service_;
  const Caller caller_;
  // Until gRPC is done with it.
  std::shared_ptr<Stream> self_;
  ByteBuffer sent_, received_;
  absl::Status status_;
  absl::Mutex mutex_;
  // A multimap, so that a client which repeats an id confuses only itself.
  std::unordered_multimap<uint64_t, std::stop_source> open_ ABSL_GUARDED_BY(mutex_);
  Backlog backlog_ ABSL_GUARDED_BY(mutex_);
  bool reading_ ABSL_GUARDED_BY(mutex_) = true;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
};

BatchService::BatchService(const Server::Options& options)
    : options_(options), path_(PathOf(MethodFor(ExchangeRequest(), ExchangeResponse()))) {
  AddMethod(new grpc::internal::RpcServiceMethod(
      path_.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
  MarkMethodRawCallback(0, new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
                               [this](const grpc::CallbackServerContext* call) {
                                 const auto stream = std::make_shared<Stream>(*this, *call);
                                 stream->Start();
                                 return stream.get();
                               }));
}

void BatchService::Add(const Endpoint& endpoint) {
  if (!endpoint.method.streamer) endpoints_.emplace(endpoint.path, &endpoint);
}

}  // namespace tollbox::rpc
