#include <grpcpp/create_channel.h>
#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/support/sync_stream.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <future>
#include <list>
#include <random>
#include <thread>

#include "common/async/cork.h"
#include "common/async/latch.h"
#include "common/files/unique_fd.h"
#include "common/rpc/client/client.h"
#include "common/rpc/server/server.h"
#include "common/rpc/wire.h"
#include "common/testing/support.h"
#include "tollbox/executor/v1/executor.pb.h"

namespace tollbox::rpc {
namespace {

using absl::StatusCode;
using test::FailsWith;
using namespace executor::v1;

constexpr absl::Duration kPatience = absl::Seconds(30);

// Each test runs with plain calls, and with batches.
class RpcTest : public testing::TestWithParam<bool> {
 public:
  Task<absl::StatusOr<RunJobResponse>> RunJob(RunJobRequest, Context& context) {
    running_.Set();
    const std::stop_callback on_cancel(context.cancelled, [this] { cancelled_.Set(); });
    co_await cancelled_.Wait();
    co_return RunJobResponse();
  }
  Task<absl::StatusOr<ReserveSandboxResponse>> Reserve(ReserveSandboxRequest request) {
    ReserveSandboxResponse response;
    response.set_reservation_id("for " + request.job_id());
    co_return response;
  }
  Task<absl::StatusOr<DescribeSandboxesResponse>> Describe(DescribeSandboxesRequest) {
    DescribeSandboxesResponse response;
    response.set_default_launcher(co_await CurrentTrace());
    co_return response;
  }
  Task<absl::StatusOr<CancelReservationResponse>> Cancel(CancelReservationRequest) {
    co_return absl::NotFoundError("no such thing");
  }
  Task<absl::Status> StreamJob(StreamJobRequest, Writer<StreamJobResponse>, Context&) {
    co_return absl::NotFoundError("no such thing");
  }

 protected:
  void SetUp() override {
    server_.Handle(*this, &RpcTest::RunJob, &RpcTest::Reserve, &RpcTest::Cancel, &RpcTest::Describe,
                   &RpcTest::StreamJob);
    ASSERT_OK(server_.Start(address_, {.callers = {"gateway"}}));
  }

  test::TemporaryFolder folder_;
  const std::string address_ = "unix:" + (folder_.path() / "odd #name?.sock").string();
  Latch running_, cancelled_;
  telemetry::Registry metrics_;
  Server server_{metrics_};
  Client client_ =
      GetParam() ? Client(Peer{.service = "executor", .addresses = {address_}}) : Client(address_);
};

INSTANTIATE_TEST_SUITE_P(, RpcTest, testing::Bool());

TEST_P(RpcTest, CarriesRepliesAndErrors) {
  ReserveSandboxRequest request;
  request.set_job_id("a job");
  EXPECT_EQ(test::Must(SyncWait(client_.Call<ReserveSandboxResponse>(request, kPatience)))
                .reservation_id(),
            "for a job");
  EXPECT_THAT(
      SyncWait(client_.Call<CancelReservationResponse>(CancelReservationRequest(), kPatience)),
      FailsWith(StatusCode::kNotFound, "no such thing"));
}

TEST_P(RpcTest, ADeadlineCancelsTheHandler) {
  ASSERT_OK(SyncWait(client_.CheckHealth(kPatience)));
  EXPECT_THAT(SyncWait(client_.Call<RunJobResponse>(RunJobRequest(), absl::Seconds(1))),
              FailsWith(StatusCode::kDeadlineExceeded, ""));
  EXPECT_TRUE(SyncWait(cancelled_.WaitFor(kPatience)));
}

TEST_P(RpcTest, ASlowCallHoldsUpNoOtherAndEndsWithItsServer) {
  const RunJobRequest request;
  std::promise<absl::Status> slow;
  Spawn(client_.Call<RunJobResponse>(request, kPatience),
        [&](const auto& response) { slow.set_value(response.status()); });
  ASSERT_TRUE(SyncWait(running_.WaitFor(kPatience)));
  EXPECT_OK(SyncWait(client_.Call<ReserveSandboxResponse>(ReserveSandboxRequest(), kPatience)));
  EXPECT_FALSE(cancelled_.IsSet());

  server_.Stop(absl::ZeroDuration());

  EXPECT_TRUE(cancelled_.IsSet());
  const absl::Status status = slow.get_future().get();
  EXPECT_TRUE(absl::IsUnavailable(status) || absl::IsCancelled(status)) << status;
}

constexpr char kReflectionPath[] = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";

// Sends one empty message to a method that gRPC serves itself, and stays open.
class IdleStream {
 public:
  IdleStream(const std::string& address, const char* path)
      : channel_(grpc::CreateChannel(ToTarget(address), grpc::InsecureChannelCredentials())),
        stream_(grpc::internal::ClientReaderWriterFactory<Empty, Empty>::Create(
            channel_.get(), {path, grpc::internal::RpcMethod::BIDI_STREAMING}, &context_)) {
    stream_->Write(Empty());
  }

  bool Read() {
    Empty reply;
    return stream_->Read(&reply);
  }

 private:
  // Whatever it does not know, it keeps as unknown fields.
  using Empty = DescribeSandboxesRequest;

  const std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  const std::unique_ptr<grpc::ClientReaderWriter<Empty, Empty>> stream_;
};

TEST_P(RpcTest, ReflectionHasFewThreadsAndStarvesNothingElse) {
  std::list<IdleStream> streams;
  int answered = 0;
  while (streams.size() < 24) answered += streams.emplace_back(address_, kReflectionPath).Read();
  EXPECT_GT(answered, 0);
  EXPECT_LE(answered, 16);
  EXPECT_OK(SyncWait(client_.CheckHealth(kPatience)));
  EXPECT_OK(SyncWait(client_.Call<ReserveSandboxResponse>(ReserveSandboxRequest(), kPatience)));
}

TEST_P(RpcTest, AStopWaitsForOurCallsButNotForIdleStreams) {
  IdleStream reflection(address_, kReflectionPath), watch(address_, "/grpc.health.v1.Health/Watch");
  ASSERT_TRUE(reflection.Read() && watch.Read());
  const RunJobRequest request;
  std::promise<absl::Status> slow;
  Spawn(client_.Call<RunJobResponse>(request, kPatience),
        [&](const auto& response) { slow.set_value(response.status()); });
  ASSERT_TRUE(SyncWait(running_.WaitFor(kPatience)));

  const auto stopped = std::async(std::launch::async, [&] { server_.Stop(3 * kPatience); });
  EXPECT_FALSE(SyncWait(cancelled_.WaitFor(absl::Seconds(3))));
  cancelled_.Set();
  EXPECT_OK(slow.get_future().get());
  EXPECT_EQ(stopped.wait_for(absl::ToChronoSeconds(kPatience)), std::future_status::ready);
}

// Carries one connection to a server until it is frozen. Then it reads nothing and closes nothing,
// as a process does under SIGSTOP.
class FreezingRelay {
 public:
  FreezingRelay(const std::string& path, const std::string& server_path) {
    EXPECT_EQ(Attach(bind, listener_, path), 0);
    EXPECT_EQ(listen(listener_.get(), 1), 0);
    EXPECT_EQ(Attach(connect, server_, server_path), 0);
    outward_ = std::jthread([this] {
      client_ = UniqueFd(accept(listener_.get(), nullptr, nullptr));
      inward_ = std::jthread([this] { Copy(server_, client_); });
      Copy(client_, server_);
    });
  }
  ~FreezingRelay() {
    for (const int end : {listener_.get(), client_.get(), server_.get()}) shutdown(end, SHUT_RDWR);
  }

  void Freeze() { frozen_ = true; }

 private:
  static int Attach(decltype(connect) call, const UniqueFd& end, const std::string& path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof(address.sun_path) - 1);
    return call(end.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address));
  }

  void Copy(const UniqueFd& from, const UniqueFd& to) const {
    std::array<char, 4096> bytes{};
    for (ssize_t size = 0; (size = read(from.get(), bytes.data(), bytes.size())) > 0 && !frozen_;) {
      send(to.get(), bytes.data(), size, MSG_NOSIGNAL);
    }
  }

  const UniqueFd listener_{socket(AF_UNIX, SOCK_STREAM, 0)};
  const UniqueFd server_{socket(AF_UNIX, SOCK_STREAM, 0)};
  UniqueFd client_;
  std::atomic<bool> frozen_ = false;
  std::jthread inward_, outward_;
};

TEST_P(RpcTest, ADeadlineHoldsWhenAFrozenServerTakesNoMoreBytes) {
  const std::string path = folder_.path() / "relay";
  std::optional<FreezingRelay> relay(std::in_place, path, address_.substr(address_.find('/')));
  const Client client = GetParam()
                            ? Client(Peer{.service = "executor", .addresses = {"unix:" + path}})
                            : Client("unix:" + path);
  ReserveSandboxRequest large, small;
  large.set_job_id(std::string(2 << 20, '.'));
  // This also opens the window of HTTP/2 wider than the socket's buffer.
  ASSERT_OK(SyncWait(client.Call<ReserveSandboxResponse>(large, kPatience)).status());
  relay->Freeze();

  const Latch answered;
  Spawn(client.Call<ReserveSandboxResponse>(large, absl::Milliseconds(300)),
        [answered](const auto& response) {
          EXPECT_THAT(response, FailsWith(StatusCode::kDeadlineExceeded, ""));
          answered.Set();
        });
  if (!SyncWait(answered.WaitFor(kPatience))) {
    relay.reset();
    SyncWait(answered.WaitFor(kPatience));
    FAIL() << "the call outlasted its deadline";
  }
  // Nothing more is queued behind it.
  for (const ReserveSandboxRequest* request : {&small, &large}) {
    EXPECT_THAT(SyncWait(client.Call<ReserveSandboxResponse>(*request, kPatience)),
                FailsWith(StatusCode::kUnavailable, "takes no more bytes"));
  }
}

// For longer than a stream takes calls, and with sizes on both sides of what a batch takes.
TEST_P(RpcTest, EveryCallOfEveryThreadGetsItsOwnReply) {
  const auto make_bursts = [this](int seed) {
    std::mt19937 random(seed);
    for (int burst = 0; burst < 20; ++burst) {
      std::vector<ReserveSandboxRequest> requests(1 + random() % 40);
      std::vector<std::future<std::string>> replies;
      std::optional<Cork> cork;
      if (random() % 2 == 0) cork.emplace();
      for (ReserveSandboxRequest& request : requests) {
        const size_t padding = random() % 2 == 0 ? random() % 80'000 : 0;
        request.set_job_id(std::to_string(random()) + std::string(padding, '.'));
        const auto reply = std::make_shared<std::promise<std::string>>();
        replies.push_back(reply->get_future());
        Spawn(client_.Call<ReserveSandboxResponse>(request, kPatience),
              [reply](const auto& response) {
                reply->set_value(response.ok() ? response->reservation_id() : "");
              });
      }
      cork.reset();
      for (size_t i = 0; i < requests.size(); ++i) {
        EXPECT_TRUE(replies[i].get() == "for " + requests[i].job_id());
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % 40));
    }
  };
  const std::array<std::jthread, 3> threads = {
      std::jthread(make_bursts, 1), std::jthread(make_bursts, 2), std::jthread(make_bursts, 3)};
}

Task<std::string> TraceSeenThrough(const Client& client, std::string trace) {
  co_await SetTrace(trace);
  co_return test::Must(
      co_await client.Call<DescribeSandboxesResponse>(DescribeSandboxesRequest(), kPatience))
      .default_launcher();
}

TEST_P(RpcTest, ASoundTraceReachesTheHandler) {
  const std::string ids = "-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00";
  EXPECT_EQ(SyncWait(TraceSeenThrough(client_, "00" + ids)), "00" + ids);
  EXPECT_EQ(SyncWait(TraceSeenThrough(client_, "07" + ids + "-more")), "00" + ids);
  for (const std::string& bad :
       {"ff" + ids, "00" + ids + "-more", "00" + ids + "0", ids,
        "00-" + std::string(32, '0') + "-b7ad6b7169203331-01", absl::AsciiStrToUpper("00" + ids)}) {
    EXPECT_EQ(SyncWait(TraceSeenThrough(client_, bad)), "") << bad;
  }
}

TEST_P(RpcTest, HealthFollowsTheServer) {
  EXPECT_OK(SyncWait(client_.CheckHealth(kPatience)));
  server_.SetServing(false);
  EXPECT_THAT(SyncWait(client_.CheckHealth(kPatience)),
              FailsWith(StatusCode::kUnavailable, "not serving"));
  server_.Stop(absl::ZeroDuration());
  EXPECT_FALSE(SyncWait(client_.CheckHealth(kPatience)).ok());
}

}  // namespace
}  // namespace tollbox::rpc
