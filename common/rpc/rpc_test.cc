#include <future>
#include <random>
#include <thread>

#include "common/async/cork.h"
#include "common/async/latch.h"
#include "common/rpc/client.h"
#include "common/rpc/server.h"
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

 protected:
  void SetUp() override {
    server_.Handle(*this, &RpcTest::RunJob, &RpcTest::Reserve, &RpcTest::Cancel,
                   &RpcTest::Describe);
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
