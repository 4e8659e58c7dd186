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

class RpcTest : public testing::Test {
 public:
  Task<absl::StatusOr<RunJobResponse>> RunJob(RunJobRequest, Context& context) {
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
    ASSERT_OK(server_.Start(address_));
  }

  test::TemporaryFolder folder_;
  const std::string address_ = "unix:" + (folder_.path() / "odd #name?.sock").string();
  Latch cancelled_;
  telemetry::Registry metrics_;
  Server server_{metrics_};
  Client client_{address_};
};

TEST_F(RpcTest, CarriesRepliesAndErrors) {
  ReserveSandboxRequest request;
  request.set_job_id("a job");
  EXPECT_EQ(test::Must(SyncWait(client_.Call<ReserveSandboxResponse>(request, kPatience)))
                .reservation_id(),
            "for a job");
  EXPECT_THAT(
      SyncWait(client_.Call<CancelReservationResponse>(CancelReservationRequest(), kPatience)),
      FailsWith(StatusCode::kNotFound, "no such thing"));
}

TEST_F(RpcTest, ADeadlineCancelsTheHandler) {
  ASSERT_OK(SyncWait(client_.CheckHealth(kPatience)));
  EXPECT_THAT(SyncWait(client_.Call<RunJobResponse>(RunJobRequest(), absl::Seconds(1))),
              FailsWith(StatusCode::kDeadlineExceeded, ""));
  EXPECT_TRUE(SyncWait(cancelled_.WaitFor(kPatience)));
}

Task<std::string> TraceSeenThrough(const Client& client, std::string trace) {
  co_await SetTrace(trace);
  co_return test::Must(
      co_await client.Call<DescribeSandboxesResponse>(DescribeSandboxesRequest(), kPatience))
      .default_launcher();
}

TEST_F(RpcTest, ASoundTraceReachesTheHandler) {
  const std::string ids = "-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00";
  EXPECT_EQ(SyncWait(TraceSeenThrough(client_, "00" + ids)), "00" + ids);
  EXPECT_EQ(SyncWait(TraceSeenThrough(client_, "07" + ids + "-more")), "00" + ids);
  for (const std::string& bad :
       {"ff" + ids, "00" + ids + "-more", "00" + ids + "0", ids,
        "00-" + std::string(32, '0') + "-b7ad6b7169203331-01", absl::AsciiStrToUpper("00" + ids)}) {
    EXPECT_EQ(SyncWait(TraceSeenThrough(client_, bad)), "") << bad;
  }
}

TEST_F(RpcTest, HealthFollowsTheServer) {
  EXPECT_OK(SyncWait(client_.CheckHealth(kPatience)));
  server_.SetServing(false);
  EXPECT_THAT(SyncWait(client_.CheckHealth(kPatience)),
              FailsWith(StatusCode::kUnavailable, "not serving"));
  server_.Stop(absl::ZeroDuration());
  EXPECT_FALSE(SyncWait(client_.CheckHealth(kPatience)).ok());
}

}  // namespace
}  // namespace tollbox::rpc
