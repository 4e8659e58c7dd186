#include "common/rpc/client/client.h"

#include <absl/time/clock.h>
#include <grpcpp/generic/generic_stub.h>

#include "common/async/latch.h"
#include "common/rpc/client/replicas.h"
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

void AddMetadata(grpc::ClientContext& context, const std::map<std::string, std::string>& metadata,
                 std::string_view trace) {
  for (const auto& [name, value] : metadata) context.AddMetadata(name, value);
  if (!trace.empty()) context.AddMetadata("traceparent", std::string(trace));
}

Task<absl::Status> CallAlone(const Replicas::Route& route,
                             const std::map<std::string, std::string>& metadata,
                             const MethodDescriptor& method, const Message& request,
                             Message& response, absl::Duration timeout, std::string* replica) {
  const auto call = std::make_shared<LoneCall>();
  grpc::ClientContext& context = call->context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  AddMetadata(context, metadata, co_await CurrentTrace());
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

class Stream::Reactor final : public grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  explicit Reactor(absl::Duration timeout) : timeout_(timeout) {}

  // Gives the handle of its user. gRPC may need the reactor for a while after that is gone.
  static std::shared_ptr<Reactor> Start(const std::shared_ptr<Reactor>& reactor) {
    reactor->self_ = reactor;
    reactor->AddHold();
    reactor->StartCall();
    return {reactor.get(), [reactor](Reactor*) {
              reactor->context.TryCancel();
              reactor->Release();
            }};
  }

  Task<bool> Write(const Message& message) {
    if (overdue_) co_return false;
    bytes_ = Serialize(message);
    stepped_ = Latch();
    StartWrite(&bytes_);
    co_return co_await InTime(stepped_) && ok_;
  }

  Task<bool> Read(Message& message) {
    if (overdue_) co_return false;
    stepped_ = Latch();
    StartRead(&bytes_);
    if (!co_await InTime(stepped_) || !ok_) co_return false;
    if (Parse(std::exchange(bytes_, {}), message)) co_return true;
    context.TryCancel();
    co_return false;
  }

  Task<absl::Status> Finish() {
    Release();
    if (overdue_ || !co_await InTime(done_)) co_return absl::DeadlineExceededError("it stalled");
    co_return status_;
  }

  grpc::ClientContext context;

 private:
  // A step that is late is left behind: gRPC ends none while a frozen server blocks its socket.
  Task<bool> InTime(Latch latch) {
    overdue_ = !co_await latch.WaitFor(timeout_);
    co_return !overdue_;
  }

  void Release() {
    if (std::exchange(held_, false)) RemoveHold();
  }

  void OnReadDone(bool ok) override { OnWriteDone(ok); }
  void OnWriteDone(bool ok) override {
    ok_ = ok;
    // The next step replaces it.
    Latch(stepped_).Set();
  }
  void OnDone(const grpc::Status& status) override {
    const std::shared_ptr<Reactor> self = std::move(self_);
    status_ = FromGrpc(status);
    done_.Set();
  }

  const absl::Duration timeout_;
  std::shared_ptr<Reactor> self_;
  bool held_ = true;
  bool overdue_ = false;
  grpc::ByteBuffer bytes_;
  Latch stepped_;
  bool ok_ = false;
  Latch done_;
  absl::Status status_;
};

Task<bool> Stream::Write(const Message& message) { return reactor_->Write(message); }

Task<bool> Stream::Read(Message& message) { return reactor_->Read(message); }

void Stream::Cancel() const { reactor_->context.TryCancel(); }

void Stream::EndWrites() { reactor_->StartWritesDone(); }

Task<absl::Status> Stream::Finish() { return reactor_->Finish(); }

Client::Client(const Peer& peer) : replicas_(std::make_shared<Replicas>(peer)) {}

Client::Client(const std::string& address, std::map<std::string, std::string> metadata)
    : replicas_(std::make_shared<Replicas>(Peer{.addresses = {address}})),
      metadata_(std::move(metadata)) {}

Client Client::At(const std::string& replica) const {
  Client one = *this;
  if (!replica.empty()) one.replicas_ = replicas_->Only(replica);
  return one;
}

Task<Stream> Client::Open(const Message& first, const Message& response,
                          absl::Duration timeout) const {
  const auto reactor = std::make_shared<Stream::Reactor>(timeout);
  AddMetadata(reactor->context, metadata_, co_await CurrentTrace());
  grpc::GenericStub(replicas_->Pick().streams)
      .PrepareBidiStreamingCall(&reactor->context, PathOf(MethodFor(first, response)), {},
                                reactor.get());
  Stream stream(Stream::Reactor::Start(reactor));
  co_await stream.Write(first);
  co_return stream;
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
