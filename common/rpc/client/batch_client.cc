#include "common/rpc/client/batch_client.h"

#include <absl/synchronization/mutex.h>
#include <grpcpp/generic/generic_stub.h>

#include <unordered_map>

#include "common/async/cork.h"
#include "common/async/latch.h"
#include "common/rpc/backlog.h"
#include "common/rpc/wire.h"
#include "tollbox/batch/v1/batch.pb.h"

namespace tollbox::rpc {
namespace {

using batch::v1::ExchangeRequest;
using batch::v1::ExchangeResponse;
using grpc::ByteBuffer;

// gRPC balances, heeds health checks and drains only when a stream starts. So one takes new calls
// for just this long, and ends when those are answered.
constexpr absl::Duration kIntake = absl::Milliseconds(250);

struct OpenCall {
  void Answer(absl::StatusOr<std::string> answer) {
    response = std::move(answer);
    answered.Set();
  }

  absl::StatusOr<std::string> response;
  Latch answered;
};

}  // namespace

class BatchClient::Stream final : public grpc::ClientBidiReactor<ByteBuffer, ByteBuffer>,
                                  public std::enable_shared_from_this<Stream> {
 public:
  // Gives false, and takes nothing, if its intake has ended.
  bool Add(ExchangeRequest& part, const std::shared_ptr<OpenCall>& call) {
    const absl::MutexLock lock(mutex_);
    if (!taking_) return false;
    part.mutable_calls(0)->set_id(++last_id_);
    open_.emplace(last_id_, call);
    backlog_.Add(part);
    return true;
  }

  void Cancel(uint64_t id) {
    ExchangeRequest part;
    part.add_cancelled(id);
    const absl::MutexLock lock(mutex_);
    if (open_.erase(id) > 0) backlog_.Add(part);
  }

  void Start(const std::shared_ptr<grpc::Channel>& channel) {
    self_ = shared_from_this();
    static const std::string* const path =
        new std::string(PathOf(MethodFor(ExchangeRequest(), ExchangeResponse())));
    grpc::GenericStub(channel).PrepareBidiStreamingCall(&context_, *path, {}, this);
    // Writes start outside gRPC's reactions.
    AddHold();
    StartRead(&received_);
    StartCall();
    Spawn(EndIntake(shared_from_this()));
  }

  // Starts whatever is next: a write, the end of writing, or the end of the stream.
  void Advance() {
    absl::ReleasableMutexLock lock(mutex_);
    if (writing_ || released_) return;
    if (broken_) {
      released_ = true;
      lock.Release();
      RemoveHold();
    } else if (!backlog_.empty()) {
      writing_ = true;
      sent_ = backlog_.Take();
      lock.Release();
      StartWrite(&sent_);
    } else if (!taking_ && open_.empty()) {
      released_ = true;
      lock.Release();
      StartWritesDone();
      RemoveHold();
    }
  }

 private:
  static Task<> EndIntake(std::shared_ptr<Stream> self) {
    co_await Sleep(kIntake);
    if (const absl::MutexLock lock(self->mutex_); true) self->taking_ = false;
    self->Advance();
  }

  void Break() {
    const absl::MutexLock lock(mutex_);
    broken_ = true;
    taking_ = false;
  }

  std::shared_ptr<OpenCall> Close(uint64_t id) {
    const absl::MutexLock lock(mutex_);
    auto node = open_.extract(id);
    return node ? std::move(node.mapped()) : nullptr;
  }

  void OnWriteDone(bool ok) override {
    if (!ok) Break();
    if (const absl::MutexLock lock(mutex_); true) writing_ = false;
    Advance();
  }

  void OnReadDone(bool ok) override {
    ExchangeResponse batch;
    if (ok && Parse(received_, batch)) {
      StartRead(&received_);
    } else {
      Break();
      batch.Clear();
      if (ok) context_.TryCancel();
    }
    const Cork cork;
    for (batch::v1::Reply& reply : *batch.mutable_replies()) {
      const std::shared_ptr<OpenCall> call = Close(reply.id());
      if (call == nullptr) continue;
      if (reply.code() == 0) {
        call->Answer(std::move(*reply.mutable_response()));
      } else {
        call->Answer(absl::Status(static_cast<absl::StatusCode>(reply.code()), reply.response()));
      }
    }
    Advance();
  }

  void OnDone(const grpc::Status& status) override {
    const std::shared_ptr<Stream> self = std::move(self_);
    absl::ReleasableMutexLock lock(mutex_);
    const auto unanswered = std::exchange(open_, {});
    lock.Release();
    for (const auto& [id, call] : unanswered) {
      call->Answer(status.ok() ? absl::UnavailableError("the stream ended") : FromGrpc(status));
    }
  }

  // Until gRPC is done with it.
  std::shared_ptr<Stream> self_;
  grpc::ClientContext context_;
  ByteBuffer sent_, received_;
  absl::Mutex mutex_;
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  std::unordered_map<uint64_t, std::shared_ptr<OpenCall>> open_ ABSL_GUARDED_BY(mutex_);
  Backlog backlog_ ABSL_GUARDED_BY(mutex_);
  bool taking_ ABSL_GUARDED_BY(mutex_) = true;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool broken_ ABSL_GUARDED_BY(mutex_) = false;
  // Nothing more may be started.
  bool released_ ABSL_GUARDED_BY(mutex_) = false;
};

Task<absl::Status> BatchClient::Call(const google::protobuf::MethodDescriptor& method,
                                     const google::protobuf::Message& request,
                                     google::protobuf::Message& response, absl::Duration timeout) {
  ExchangeRequest part;
  batch::v1::Call& sent = *part.add_calls();
  sent.set_method(PathOf(method));
  sent.set_traceparent(co_await CurrentTrace());
  sent.set_request(request.SerializeAsString());

  const auto call = std::make_shared<OpenCall>();
  std::shared_ptr<Stream> stream;
  {
    const absl::MutexLock lock(mutex_);
    stream = newest_.lock();
    if (stream == nullptr || !stream->Add(part, call)) {
      newest_ = stream = std::make_shared<Stream>();
      stream->Add(part, call);
      stream->Start(channel_);
    }
  }
  Cork::Defer([stream] { stream->Advance(); });

  if (!co_await call->answered.WaitFor(timeout)) {
    stream->Cancel(sent.id());
    stream->Advance();
    co_return absl::DeadlineExceededError("Deadline Exceeded");
  }
  CO_RETURN_IF_ERROR(call->response.status());
  co_return response.ParseFromString(*call->response)
      ? absl::OkStatus()
      : absl::InternalError("the reply is malformed");
}

}  // namespace tollbox::rpc
